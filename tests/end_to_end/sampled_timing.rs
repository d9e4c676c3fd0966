//! `--timing sampled`, `--paused` and `control full`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::answers_setup::*;
use crate::cuda_setup::{build_program, on_double};
use crate::support::*;

const SAMPLED: &[&str] = &["--timing", "sampled"];
/// For a slow program, whose last seconds could have no burst at the usual share.
const A_TENTH: &[&str] = &["--timing", "sampled", "--timing-share", "10%"];

/// Checks that every row is complete, that less than `most` of them were timed, and that those stand for all.
pub fn assert_sampled(sandbox: &Sandbox, rows: &str, count: u64, most: f64) {
    let found = sandbox.query(&format!(
        "SELECT count(*) AS rows, count(duration_ns) AS timed, sum(coalesce(timing_weight, 1)) AS weights, \
         count(*) FILTER (WHERE status <> 'complete' OR (duration_ns IS NULL) <> (coalesce(timing_weight, 1) = 0)) AS odd \
         FROM {rows}"
    ));
    let found = &found[0];
    assert_eq!([&found["rows"], &found["weights"], &found["odd"]], [count, count, 0], "{found}");
    assert!(found["timed"].as_f64().unwrap() < most * count as f64, "{found}");
}

#[test]
fn every_launch_has_its_row_a_rare_kernel_is_timed_and_all_answers_give_the_same_estimate() {
    let traced = Traced::build("mixture");
    let (sandbox, collector) = (&traced.sandbox, Collector::start(&traced.sandbox));
    let options = [SAMPLED, &["--endpoint", &collector.endpoint, "--run", "sampled"]].concat();
    let said = text(&succeed(&mut traced.run(&options, &[])).stderr);
    assert!(said.contains("so device times are estimates") && !said.contains("no device time"), "{said}");
    assert_sampled(sandbox, "launches", 6000, 0.25);
    assert_eq!(sandbox.scalar("SELECT count(DISTINCT value) FROM arguments WHERE name = 'turn'"), 6000);

    let report = answer(sandbox, &["report"]);
    let sql =
        "SELECT kernel, sum(duration_ns * coalesce(timing_weight, 1)) AS ns FROM launches GROUP BY 1 ORDER BY 2 DESC";
    let by_sql = Value::from(sandbox.query(sql));
    assert_eq!(each(&report["kernels"], "device_ns"), each(&by_sql, "ns"));
    for kernel in report["kernels"].as_array().unwrap() {
        assert_eq!(kernel["is_estimate"], kernel["kernel"] != "rare");
        let (series, metrics) = ("launchtrace_kernel_duration_seconds_sum", collector.metrics(&[]));
        let is_own = |line: &&str| line.starts_with(series) && line.contains(&format!("kernel={}", kernel["kernel"]));
        let seconds: f64 = metrics.lines().find(is_own).unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        assert_eq!((seconds * 1e9).round(), kernel["device_ns"].as_f64().unwrap());
    }
    assert!(collector.metric("launchtrace_estimated_seconds_total") > 0.0);
    assert_eq!(report["sampling"]["left_out"], report["sampling"]["estimated"]);

    succeed(&mut traced.run(&["--run", "whole"], &[]));
    let diff = answer(sandbox, &["diff", "whole", "sampled"]);
    assert!(diff["a"]["sampling"].is_null() && diff["b"]["sampling"] == report["sampling"], "{diff}");
}

#[test]
fn a_kernel_that_never_ends_is_among_few_suspects() {
    let traced = Traced::build("mixture");
    let mut running = traced.run(SAMPLED, &["hang"]).stderr(Stdio::null()).spawn().unwrap();
    let death = eventually("the hang to be named", || {
        let report = traced.sandbox.launchtrace(&["report", "--format", "json"]).output().unwrap().stdout;
        let death = serde_json::from_slice::<Value>(&report).ok()?["post_mortems"][0].clone();
        (death["suspects"].is_array() && death["launches_in_flight"].as_u64() > Some(600)).then_some(death)
    });
    kill(Pid::from_raw(running.id() as i32), Signal::SIGTERM).unwrap();
    running.wait().unwrap();
    let suspects = death["suspect_launches"].as_array().unwrap();
    assert!(suspects.len() <= 32 && suspects.iter().any(|launch| launch["arguments"][1]["value"] == "5000"), "{death}");
}

#[test]
fn the_rows_that_wait_for_their_weights_do_not_hide_a_killed_programs_last_launches() {
    let traced = Traced::build("mixture");
    let said = traced.run(A_TENTH, &["kill"]).output().unwrap().stderr;
    assert_eq!(crate::post_mortem::post_mortem(&traced.sandbox, &said)["last"][3]["arguments"][1]["value"], "6000");
}

#[test]
fn findings_that_need_neighbours_are_still_made_and_their_queries_give_their_figures() {
    let traced = Traced::build("faults");
    let sampled = [SAMPLED, &["--timing-share", "20%"]].concat();
    for (scene, kind, column) in
        [("launch-bound", "launch-bound", "launches"), ("sync-in-loop", "sync-in-loop", "turns")]
    {
        let finding = despite_noise(|| {
            succeed(&mut traced.run(&sampled, &[scene, "faulty"]));
            let report = answer(&traced.sandbox, &["report"]);
            let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
            let finding = finding.unwrap_or_else(|| panic!("{report:#}"));
            assert!(finding["time_at_stake_ns"].as_u64() <= report["devices"][0]["idle_ns"].as_u64(), "{report:#}");
            finding.clone()
        });
        let count = &traced.sandbox.query(finding["sql"].as_str().unwrap())[0][column];
        assert!(
            finding["evidence"][0].as_str().unwrap().replace(',', "").contains(&format!(" {count} ")),
            "{count} {finding}"
        );
        assert!(finding["evidence"].to_string().contains("these figures are estimates"));
    }
}

#[test]
fn cupti_times_in_bursts_and_the_estimates_are_the_true_totals() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.run(A_TENTH, build_program(&sandbox, "usage_on_double.cpp"));
    let percent_timed: u32 = text(&succeed(on_double(&sandbox, run.arg("long-run"))).stdout).trim().parse().unwrap();
    assert!((1..40).contains(&percent_timed), "{percent_timed}");
    let totals = "kernel, sum(duration_ns * coalesce(timing_weight, 1)) / count(*), count(*)";
    let totals = sandbox.lines(totals, "FROM launches WHERE replay_id IS NULL GROUP BY kernel ORDER BY kernel");
    assert_eq!(totals, ["brief 2000 6000", "first 5000 1", "lengthy 333000 6000"]);
    assert_eq!(sandbox.lines("count(*), count(duration_ns)", "FROM commands WHERE kind = 'graph'"), ["6000 6000"]);
    assert_eq!(sandbox.lines("reason", "FROM gaps"), [""; 0]);
    assert_eq!(sandbox.scalar("SELECT count(*) FROM launches WHERE status <> 'complete'"), 0);
}

#[test]
fn interception_samples_replays_and_a_paused_process_has_no_cupti_records() {
    let sandbox = Sandbox::new();
    let program = build_program(&sandbox, "usage_on_double.cpp");
    succeed(on_double(&sandbox, sandbox.run(&[A_TENTH, &["--cuda", "intercept"]].concat(), &program).arg("steps")));
    assert_sampled(&sandbox, "commands WHERE kind = 'graph'", 6000, 0.3);

    assert_eq!(succeed(on_double(&sandbox, sandbox.run(&["--paused"], &program).arg("few-steps"))).stdout, b"0\n");
    assert_eq!(
        sandbox.lines("reason, sum(count)", "FROM gaps WHERE what = 'launches' GROUP BY reason"),
        ["paused 300"]
    );
}

#[test]
fn replays_of_one_line_stand_only_for_those_of_graphs_like_their_own() {
    let sandbox = Sandbox::new();
    let options = [A_TENTH, &["--cuda", "intercept"]].concat();
    succeed(on_double(
        &sandbox,
        sandbox.run(&options, build_program(&sandbox, "usage_on_double.cpp")).arg("two-graphs"),
    ));
    let replays = "FROM commands c JOIN launches l ON replay_id = command_id GROUP BY kernel ORDER BY kernel";
    let weights = sandbox.lines("kernel, sum(coalesce(c.timing_weight, 1))", replays);
    assert_eq!(weights, ["common 4900", "rare 100"]);
}

#[test]
fn a_pause_ends_the_work_before_it_and_keeps_the_lines_of_graphs_and_memory() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.run(&[SAMPLED, &["--paused"]].concat(), build_program(&sandbox, "usage_on_double.cpp"));
    let run = on_double(&sandbox, run.arg("on-request")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut running = run.spawn().unwrap();
    let mut answers = BufReader::new(running.stdout.take().unwrap()).lines();
    for order in ["resume", "pause"] {
        answers.next().unwrap().unwrap();
        printed(&sandbox, &["control", order]);
        writeln!(running.stdin.as_ref().unwrap()).unwrap();
    }
    assert!(running.wait().unwrap().success());
    let line = |part| line_of("tests/programs/cuda/usage_on_double.cpp", part);
    assert_eq!(sandbox.lines("source", "FROM allocations"), [line("// the allocation")]);
    let launched = ["node", "last"].map(|kernel| format!("{kernel} complete {}", line("CHECK(cuLaunchKernel")));
    let rows = "FROM launches WHERE kernel <> 'first' ORDER BY launch_id";
    assert_eq!(sandbox.lines("kernel, status, source", rows), launched);
}

#[test]
fn starting_cuda_makes_no_spool() {
    let sandbox = Sandbox::new();
    let program = build_program(&sandbox, "usage_on_double.cpp");
    for options in [&[], SAMPLED, &["--paused"]] {
        let said = text(&succeed(on_double(&sandbox, sandbox.run(options, &program).arg("nothing"))).stderr);
        assert!(said.contains("nothing was traced"), "{said}");
    }
}

#[test]
fn a_process_that_starts_paused_is_raised_to_full_timing_and_falls_back() {
    let traced = Traced::build("on_request");
    let mut run = traced.run(&[SAMPLED, &["--paused"]].concat(), &[]);
    let mut running = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(running.stdout.take().unwrap()).lines();
    let mut launch = |global_size: u64| {
        writeln!(running.stdin.as_ref().unwrap(), "2000 {global_size}").unwrap();
        answers.next().unwrap().unwrap();
    };
    let control = |arguments: &[&str]| printed(&traced.sandbox, &[&["control"], arguments].concat());
    launch(1);
    assert!(control(&["full", "--for", "10min"]).contains(", then paused"));
    launch(2);
    control(&["full", "--for", "1ms"]);
    eventually("the spell to end", || (!control(&[]).contains("full for")).then_some(()));
    launch(4);
    assert!(control(&["resume"]).contains("all, timing 3%"));
    launch(8);
    drop(running.stdin.take());
    assert!(running.wait().unwrap().success());

    let stored = "FROM launches WHERE global_x < 8 GROUP BY global_x";
    assert_eq!(traced.sandbox.lines("global_x, count(duration_ns)", stored), ["2 2000"]);
    assert_sampled(&traced.sandbox, "launches WHERE global_x = 8", 2000, 0.4);
    assert_eq!(traced.sandbox.scalar("SELECT sum(count) FROM gaps WHERE what = 'launches'"), 4000);
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    let refused = |options: &[&str]| refusal(&Sandbox::new(), &[&["env"], options].concat());
    assert!(refused(&["--timing-share", "5%"]).contains("only with --timing sampled"));
    assert!(refused(&[SAMPLED, &["--timing-share", "0.5"]].concat()).contains("is not a percentage"));
    assert!(refused(&[SAMPLED, &["--graphs", "nodes"]].concat()).contains("does not work with"));
}
