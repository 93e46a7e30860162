//! The rules of the outcome and the gate, on changes that are given. `measure::simulation` tests how changes are found.

use super::*;

const APART: Pairing = Pairing::Apart { may_drift: true };

fn paired(metric: Metric, [low, pct, high]: [f64; 3]) -> MetricChange {
    MetricChange::new(metric, [100.0, 100.0 + pct], Change::paired(pct, low, high))
}

fn times(cpu: [f64; 3], wall: [f64; 3]) -> Vec<MetricChange> {
    vec![paired(Metric::CPU_TIME, cpu), paired(Metric::WALL_TIME, wall)]
}

fn judged(changes: &[MetricChange], pairing: Pairing, doubt: Option<&str>, limits: &[Limit]) -> Judgement {
    judge(&Evidence { changes, pairing, doubt, title: None, settling_command: "pipa-db ab A B" }, limits)
}

#[test]
fn a_paired_gate_passes_only_what_the_bounds_rule_out() {
    for (bounds, limit, expected) in [
        ([0.5, 2.5, 4.5], 2.0, Gate::Failed),
        ([0.5, 1.5, 3.9], 2.0, Gate::Passed),
        ([0.5, 1.5, 4.1], 2.0, Gate::Undecided),
        ([-1.0, 1834.0, 9000.0], 2.0, Gate::Undecided),
        ([-100.0, 100.0, f64::INFINITY], 2.0, Gate::Undecided),
        ([-0.9, 0.0, 0.9], 0.0, Gate::Passed),
        ([-1.1, 0.0, 1.1], 0.0, Gate::Undecided),
        ([-30.0, -20.0, -10.0], 0.0, Gate::Passed),
    ] {
        let steady = [-0.1, 0.0, 0.1];
        for changes in [times(bounds, steady), times(steady, bounds)] {
            let judgement = judged(&changes, Pairing::Paired, None, &[Limit::on_time(limit)]);
            assert_eq!(judgement.gate, Some(expected), "{bounds:?} against {limit}");
            assert_eq!(judgement.gate_reason.is_some(), expected != Gate::Passed);
        }
    }
}

#[test]
fn an_undecided_gate_says_how_much_more_would_decide_it() {
    // The margin is 9 where 3 would do, and it shrinks with the root of the time.
    let judgement = judged(&times([-8.0, 1.0, 10.0], [-0.1, 0.0, 0.1]), Pairing::Paired, None, &[Limit::on_time(2.0)]);
    assert!(judgement.gate_reason.unwrap().contains("about 9 times as long a --max-time"));
}

#[test]
fn the_outcome_is_over_all_judged_metrics_and_the_headline_starts_with_the_one_that_decides() {
    let (steady, faster, slower, open) =
        ([-1.0, 0.0, 1.0], [-30.0, -20.0, -10.0], [10.0, 20.0, 30.0], [-5.0, 103.0, 300.0]);
    for (cpu, wall, start) in [
        (steady, steady, "No significant change: cpu-clock"),
        (steady, faster, "Faster: wall time -20.0%"),
        (faster, slower, "Slower: wall time +20.0%"),
        (slower, faster, "Slower: cpu-clock +20.0%"),
        (steady, open, "Inconclusive: wall time +103.0%"),
        (faster, open, "Inconclusive: wall time +103.0%"),
        (faster, [-40.0, -20.0, 8.0], "Faster: cpu-clock -20.0%"),
    ] {
        let judgement = judged(&times(cpu, wall), Pairing::Paired, None, &[]);
        assert!(judgement.headline.starts_with(start), "{}", judgement.headline);
        assert_eq!(judgement.gate, None);
    }
}

#[test]
fn another_metric_counts_only_with_a_limit_and_in_its_own_direction() {
    let mut changes = times([-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0]);
    changes.push(paired(Metric::PEAK_MEMORY, [190.0, 200.0, 210.0]));
    let mut rate = paired(Metric::new("throughput", "bytes/s"), [-31.0, -30.0, -29.0]);
    rate.change.verdict = Verdict::Slower;
    changes.push(rate);
    let with = |limit: Limit| judged(&changes, Pairing::Paired, None, &[limit]);
    assert_eq!(
        (with(Limit::on_time(2.0)).outcome, with(Limit::on_time(2.0)).gate),
        (Verdict::Noise, Some(Gate::Passed))
    );
    assert!(with(Limit::on("Peak-Memory", 20.0)).headline.starts_with("More memory: peak_memory +200.0%"));
    let reason = with(Limit::on("throughput", 20.0)).gate_reason;
    assert_eq!(reason.as_deref(), Some("throughput is down 30.0%, which is above the limit of 20%"));
}

#[test]
fn a_doubt_stops_a_pass_and_not_a_failure() {
    let gate =
        |bounds| judged(&times(bounds, bounds), Pairing::Paired, Some("it skipped its work"), &[Limit::on_time(2.0)]);
    let (faster, slower) = (gate([-90.0, -80.0, -70.0]), gate([10.0, 20.0, 30.0]));
    assert_eq!((faster.outcome, faster.gate), (Verdict::Inconclusive, Some(Gate::Undecided)));
    assert_eq!((slower.outcome, slower.gate), (Verdict::Slower, Some(Gate::Failed)));
}

#[test]
fn runs_recorded_apart_are_undecided_where_the_machine_may_hide_a_slowdown() {
    let gate = |verdict, pct: f64, measured_pct: f64| {
        let change = Change { verdict, pct, low_pct: pct - 40.0, high_pct: pct + 40.0 };
        let changes = [MetricChange::new(Metric::CPU_TIME, [100.0, 100.0 + measured_pct], change)];
        judged(&changes, APART, None, &[Limit::on_time(2.0)]).gate.unwrap()
    };
    assert_eq!(gate(Verdict::Inconclusive, 30.0, 30.0), Gate::Undecided);
    assert_eq!(gate(Verdict::Noise, 0.0, 30.0), Gate::Undecided);
    assert_eq!(gate(Verdict::Inconclusive, -30.0, -30.0), Gate::Passed);
    assert_eq!(gate(Verdict::Noise, 0.0, 3.0), Gate::Passed);
}

#[test]
fn rare_slow_runs_count_however_many_rounds_there_are() {
    for (count, factor) in [(44, 12.0), (440, 12.0), (4400, 12.0), (440, 1.5)] {
        let reading = |time| Reading { values: vec![(Metric::CPU_TIME, time)], iterations: None };
        let round = |index: usize| {
            let noise = 1.0 + 0.01 * (index as f64 * 2.0).sin();
            let head = noise * if index % 11 == 5 { factor } else { 1.0 };
            Round { cores: Cores::All, readings: [reading(1.0), reading(head)], layouts: None }
        };
        let rounds: Vec<_> = (0..count).map(round).collect();
        let paired = Paired::of(&rounds, Analysis { is_final: true, risk_share: 1.0 });
        let found = paired.change_of(&Metric::CPU_TIME).unwrap().change.pct;
        assert!((found - 100.0 * (factor - 1.0) / 11.0).abs() < 1.0, "{count} rounds, {factor} times: {found}%");
    }
}

#[test]
fn counts_that_are_or_become_zero_get_a_verdict() {
    let verdict = |base: f64, head: f64| {
        let reading =
            |count| Reading { values: vec![(Metric::CPU_TIME, 1.0), (Metric::ALLOCATIONS, count)], iterations: None };
        let rounds = vec![Round { cores: Cores::All, readings: [reading(base), reading(head)], layouts: None }; 4];
        Paired::of(&rounds, Analysis { is_final: false, risk_share: 1.0 })
            .change_of(&Metric::ALLOCATIONS)
            .unwrap()
            .change
            .verdict
    };
    let verdicts = [verdict(0.0, 0.0), verdict(0.0, 2.0), verdict(2.0, 0.0), verdict(2.0, 2.0), verdict(2.0, 3.0)];
    assert_eq!(verdicts, [Verdict::Noise, Verdict::Slower, Verdict::Faster, Verdict::Noise, Verdict::Slower]);
}
