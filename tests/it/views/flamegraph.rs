use super::{demo, folded};
use crate::support::Sandbox;

/// Each box's tooltip, height on the page and colour, as an XML parser reads them.
fn boxes(sandbox: &Sandbox, flags: &str) -> Vec<(String, u32, String)> {
    sandbox.pipa(&format!("flamegraph {flags} -o f.svg"));
    let canonical = sandbox.sh("xmllint --nonet --dropdtd f.svg");
    let pattern = regex::Regex::new(r#"<title>([^<]*)</title><rect [^>]*? y="(\d+)"[^>]*? fill="([^"]*)""#).unwrap();
    pattern
        .captures_iter(&canonical)
        .map(|found| (found[1].to_owned(), found[2].parse().unwrap(), found[3].to_owned()))
        .collect()
}

fn titles(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let mut titles: Vec<_> = boxes(sandbox, flags).into_iter().map(|(title, ..)| title).collect();
    titles.sort();
    titles
}

#[test]
fn boxes_have_the_weights_of_the_stacks() {
    let (sandbox, _) = demo::recorded();
    let mut expected = vec![
        "all (100,000 cycles, 100%)",
        "leaf (10,000 cycles, 10.00%)",
        "leaf (80,000 cycles, 80.00%)",
        "main (100,000 cycles, 100.00%)",
        "middle (90,000 cycles, 90.00%)",
        "mix (60,000 cycles, 60.00%)",
    ];
    assert_eq!(titles(&sandbox, ""), expected);
    expected.pop();
    assert_eq!(titles(&sandbox, "--no-inline"), expected);
    assert!(titles(&sandbox, "--reverse --no-inline").contains(&"leaf (90,000 cycles, 90.00%)".to_owned()));
    let root_is_on_top = |flags| boxes(&sandbox, flags).iter().min_by_key(|(_, y, _)| *y).unwrap().0.starts_with("all");
    assert!(root_is_on_top("--inverted") && !root_is_on_top(""));
    assert!(sandbox.pipa("flamegraph").stdout.contains("function zoom("), "a pipe gets the picture");
}

#[test]
fn a_base_colours_growth_red_and_savings_blue() {
    let sandbox = folded(&[("a", "main;up 10\nmain;down 60\n"), ("b", "main;up 70\nmain;down 30\n")]);
    let found = boxes(&sandbox, "b --base a");
    let named = |name: &str| found.iter().find(|(title, ..)| title.starts_with(name)).unwrap();
    assert!(named("up").0.ends_with("70.00%; +60.00%)") && named("up").2.starts_with("rgb(255,"), "{found:?}");
    assert!(named("down").0.ends_with("30.00%; -30.00%)") && named("down").2.ends_with(",255)"), "{found:?}");
}

#[test]
fn a_renamed_function_keeps_its_base() {
    let found = titles(&demo::recorded_twice(), "after --base before");
    assert!(found.contains(&"centre (290,000 cycles, 96.67%; 0.00%)".to_owned()), "{found:?}");
    assert!(found.contains(&"mix (260,000 cycles, 86.67%; +66.67%)".to_owned()), "{found:?}");
}

#[test]
fn odd_names_stay_one_box_of_text() {
    let sandbox = folded(&[("a", "f 1\nf2 2\nf;g 4\n<script>&\u{1b}]]>\u{ffff} 8\n")]);
    let found = titles(&sandbox, "--title '<b>--></b>'");
    assert_eq!(found.len(), 5, "{found:?}");
    assert!(found[0].starts_with("&lt;script&gt;&amp;") && found[2].starts_with("f (5 "), "{found:?}");
}

#[test]
fn repeats_are_averaged() {
    let sandbox = folded(&[("a", "f 10\n"), ("b", "f 30\n")]);
    assert!(titles(&sandbox, "all=yes")[1].starts_with("f (20 "));
}

#[test]
fn a_change_does_not_grow_with_the_repeats() {
    let sandbox = folded(&[("base", "up 650\n")]);
    sandbox.write("head.folded", "up 1000\n");
    (1..=5).for_each(|repeat| drop(sandbox.pipa(&format!("ingest head.folded --run head{repeat} --label side=head"))));
    let found = titles(&sandbox, "side=head --base base");
    assert!(found.iter().any(|title| title.starts_with("up (1,000") && title.ends_with("+35.00%)")), "{found:?}");
}
