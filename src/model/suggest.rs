//! Suggestions to append to an error about an unknown name.

use itertools::Itertools;

const LISTED: usize = 24;
const CLOSE_ENOUGH: f64 = 0.85;

/// "did you mean X?" if some name is close to `wrong`, else "the PLURAL are A, B, C".
pub fn suggestion<S: AsRef<str>>(wrong: &str, plural: &str, names: &[S]) -> String {
    let names = names.iter().map(AsRef::as_ref).unique();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    let close = names.clone().map(|name| (likeness(name), name)).filter(|(score, _)| *score >= CLOSE_ENOUGH);
    let close = close.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(3).map(|(_, name)| name).join(" or ");
    let count = names.clone().count();
    if !close.is_empty() {
        format!("did you mean {close}?")
    } else if count == 0 {
        format!("there are no {plural}")
    } else if count > LISTED {
        format!("the {plural} are {} and {} more", names.take(LISTED).join(", "), count - LISTED)
    } else {
        format!("the {plural} are {}", names.format(", "))
    }
}
