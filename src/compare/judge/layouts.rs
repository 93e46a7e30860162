//! What the layouts add to the rounds' own noise.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::bounds::{Ratio, Risk, mean, median, robust_spread};
use super::{Cores, Round};
use crate::model::Metric;

/// A round that lies further than this many standard deviations from its layout's median was disturbed.
const DISTURBED: f64 = 3.0;
/// The logarithm of 3. A round in which one side took that much longer is a rare slow run, and says nothing of layout.
const NO_LAYOUT_DOES: f64 = 1.1;

/// Widens bounds that take each round for a fresh draw. Rounds in one layout share its luck, so however many there
/// are, the bounds get no narrower than the number of layouts allows. `rounds` are each one's layout and log ratio.
pub fn over_layouts(ratio: Ratio, rounds: &[(usize, f64)], risk: Risk) -> Ratio {
    let groups = rounds.iter().copied().into_group_map().into_iter().sorted_by_key(|(layout, _)| *layout);
    let groups = groups.map(|(_, values)| values).collect_vec();
    let (count, layouts) = (rounds.len() as f64, groups.len() as f64);
    if layouts < 2.0 || count == layouts {
        return ratio;
    }
    let reach = DISTURBED * robust_spread(rounds.iter().map(|(_, value)| value - ratio.centre));
    let calmed = |values: &Vec<f64>| {
        let usual = if values.len() > 2 { median(values.iter().copied()) } else { ratio.centre };
        values.iter().map(|value| value.clamp(usual - reach, usual + reach)).collect_vec()
    };
    let groups = groups.iter().map(calmed).collect_vec();

    // This is the analysis of variance with the layout as a random effect.
    let overall = mean(&groups.concat());
    let between = groups.iter().map(|it| it.len() as f64 * (mean(it) - overall).powi(2)).sum::<f64>() / (layouts - 1.0);
    let squares = |values: &Vec<f64>| {
        values.iter().map(|value| value * value).sum::<f64>() - values.len() as f64 * mean(values).powi(2)
    };
    let within = groups.iter().map(squares).sum::<f64>() / (count - layouts);
    let squared_sizes: f64 = groups.iter().map(|it| (it.len() as f64).powi(2)).sum();
    let variance = (between - within).max(0.0) * (layouts - 1.0) / (count - squared_sizes / count);

    let student = StudentsT::new(0.0, 1.0, layouts - 1.0).expect("there are two layouts");
    let margin =
        student.inverse_cdf(1.0 - risk.at_any_time / 2.0) * (variance * (squared_sizes - count)).sqrt() / count;
    let Ratio { centre, low, high, .. } = ratio;
    Ratio { low: centre - (centre - low).hypot(margin), high: centre + (high - centre).hypot(margin), ..ratio }
}

/// The typical change of time between two layouts of the same code, in percent. In the `crossed` rounds the sides had
/// different layouts, and in the others the same.
pub fn layout_effect_pct(rounds: &[Round], crossed: &[Round]) -> Option<f64> {
    let cores: Cores = crossed.first()?.cores;
    let ratio = |round: &Round| {
        let [base, head] = round.pair(&Metric::CPU_TIME).or_else(|| round.pair(&Metric::WALL_TIME))?;
        Some((head / base).ln()).filter(|ratio| ratio.is_finite())
    };
    let paired = rounds.iter().filter(|round| round.cores == cores).filter_map(ratio).collect_vec();
    let usual = median(paired.iter().copied());
    let noise = robust_spread(paired.iter().map(|ratio| ratio - usual));
    let squares = crossed
        .iter()
        .filter_map(ratio)
        .map(|ratio| ratio - usual)
        .filter(|shift| shift.abs() < NO_LAYOUT_DOES)
        .map(|shift| shift * shift)
        .collect_vec();
    (!squares.is_empty()).then(|| 100.0 * (mean(&squares) - noise * noise).max(0.0).sqrt().exp_m1())
}
