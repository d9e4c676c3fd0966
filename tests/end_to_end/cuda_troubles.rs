//! Which launch faulted or never ends, and who holds the memory, under the double of the CUDA driver.

use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::answers_setup::*;
use crate::cuda_setup::{build_program, on_double};
use crate::post_mortem::post_mortem;
use crate::support::*;

const MODES: [&[&str]; 2] = [&[], &["--cuda", "intercept"]];
const EXACT: &[&str] = &["--faults", "exact"];

struct Troubles(Sandbox);

impl Troubles {
    fn build() -> Self {
        let sandbox = Sandbox::new();
        build_program(&sandbox, "troubles_on_double.cpp");
        Self(sandbox)
    }

    fn run(&self, options: &[&str], trouble: &str) -> Command {
        let mut run = self.0.run(options, self.0.path("program"));
        on_double(&self.0, run.arg(trouble));
        run
    }

    /// The post-mortem, and what `run` said.
    fn death(&self, options: &[&str], trouble: &str) -> (Value, String) {
        let said = self.run(options, trouble).output().unwrap().stderr;
        (post_mortem(&self.0, &said), text(&said))
    }
}

/// The turns of the suspects.
fn turns(death: &Value) -> Vec<u32> {
    assert_eq!(death["suspects"], each(&death["suspect_launches"], "launch_id"), "{death}");
    let turn = |launch: &Value| launch["arguments"][0]["value"].as_str().unwrap().parse::<f32>().unwrap() as u32;
    death["suspect_launches"].as_array().unwrap().iter().map(turn).collect()
}

fn assert_among_few(death: &Value, culprit: u32) {
    let turns = turns(death);
    assert!(turns.contains(&culprit) && turns.len() <= 16, "{culprit} and {turns:?}");
}

fn line(part: &str) -> Value {
    json!(line_of("tests/programs/cuda/troubles_on_double.cpp", part))
}

#[test]
fn a_fault_is_among_few_launches_and_those_before_them_are_complete() {
    let troubles = Troubles::build();
    for mode in MODES {
        let (death, said) = troubles.death(mode, "early");
        assert_eq!((turns(&death), &death["launches_in_flight"]), (vec![6], &json!(101)));
        assert!(said.contains("the fault was in this launch:\n  launch 6: step"), "{said}");

        for (trouble, culprit) in
            [("late", 3006), ("threads", 3041), ("abort-at-launch", 3006), ("abort-at-allocation", 3006)]
        {
            let (death, said) = troubles.death(mode, trouble);
            assert_among_few(&death, culprit);
            assert_eq!((&death["cause"], &death["source"]), (&json!("device-lost"), &line("// the launch")));
            assert_eq!(death["in_flight"][0]["launch_id"], death["suspects"][0], "{said}");
            assert_eq!(death["clue"], json!(null));
        }
        assert_eq!(turns(&troubles.death(&[mode, EXACT].concat(), "late").0), [3006]);
        assert!(!text(&succeed(&mut troubles.run(mode, "healthy")).stderr).contains("post-mortem"));
    }
}

#[test]
fn a_paused_process_that_faults_has_the_error_and_no_suspects() {
    let troubles = Troubles::build();
    for mode in MODES {
        for trouble in ["late", "abort-at-launch", "abort-at-allocation"] {
            let (death, said) = troubles.death(&[mode, &["--paused"]].concat(), trouble);
            assert_eq!([&death["error"], &death["suspects"]], [&json!("CUDA_ERROR_ILLEGAL_ADDRESS"), &Value::Null]);
            assert!(
                said.contains("it is not known what was in flight") && said.contains("the host was in cu"),
                "{said}"
            );
        }
    }
}

#[test]
fn streams_share_the_suspects_and_one_that_waits_behind_the_fault_has_none() {
    let troubles = Troubles::build();
    for mode in MODES {
        let death = troubles.death(mode, "streams").0;
        assert_among_few(&death, 3001);
        assert!(turns(&death).iter().all(|turn| *turn <= 3081), "{:?}", turns(&death));
        assert_eq!(turns(&troubles.death(&[mode, EXACT].concat(), "streams").0), [3001]);
    }
}

#[test]
fn a_fault_in_a_graph_is_in_one_replay_or_exactly_in_one_node() {
    let troubles = Troubles::build();
    for mode in MODES {
        let death = troubles.death(mode, "graph").0;
        assert_eq!((turns(&death), &death["suspects"][0]), (vec![6, 7, 8, 9, 10], &json!(26)));
        let death = troubles.death(&[mode, EXACT].concat(), "graph").0;
        assert_eq!((turns(&death), &death["suspects"]), (vec![8], &json!([28])));
        assert_eq!(death["launches_in_flight"], 13);
    }
}

#[test]
fn the_kernels_of_small_graphs_count_among_the_few_suspects() {
    let troubles = Troubles::build();
    for mode in MODES {
        assert_among_few(&troubles.death(mode, "small-graphs").0, 3005);
    }
}

#[test]
fn where_launches_block_the_one_that_gives_the_error_is_the_culprit() {
    let troubles = Troubles::build();
    let said = troubles.run(&[], "late").env("CUDA_LAUNCH_BLOCKING", "1").output().unwrap().stderr;
    assert_eq!(turns(&post_mortem(&troubles.0, &said)), [3006]);
}

#[test]
fn freed_memory_hints_at_one_suspect() {
    let (death, said) = Troubles::build().death(&[], "freed");
    assert_among_few(&death, 3003);
    assert_eq!(death["clue"]["launch_id"], 3003, "{said}");
    assert!(said.contains("USED FREED MEMORY"), "{said}");
}

#[test]
fn a_kernel_that_never_ends_is_named_while_it_runs_and_after_a_kill() {
    for mode in MODES {
        let troubles = Troubles::build();
        let run = troubles.run(mode, "endless").stderr(Stdio::piped()).spawn().unwrap();
        let hanging = eventually("the hang to show", || {
            let output = troubles.0.launchtrace(&["report", "--format", "json"]).output().unwrap();
            let death = serde_json::from_slice::<Value>(&output.stdout).ok()?["post_mortems"][0].clone();
            (death["suspects"].is_array() && death["blocked_in"] == json!(["cuCtxSynchronize"])).then_some(death)
        });
        kill(Pid::from_raw(run.id() as i32), Signal::SIGTERM).unwrap();
        let death = post_mortem(&troubles.0, &run.wait_with_output().unwrap().stderr);
        assert_among_few(&hanging, 3006);
        assert_eq!((&hanging["cause"], &hanging["suspects"]), (&json!("hanging"), &death["suspects"]));
    }
}

#[test]
fn marks_are_few_and_none_comes_before_a_dependent_launch() {
    let troubles = Troubles::build();
    let said = text(&succeed(&mut troubles.run(&[], "count-marks")).stdout);
    let (plain, dependent) = said.split_once(' ').unwrap();
    // Spare marks come back with time, so only their greatest number is sure.
    assert!((100..=100 + 1024).contains(&plain.parse().unwrap()) && dependent == "0", "{said}");
    assert_eq!(troubles.0.lines("size", "FROM allocations"), ["1048576"]);
}

#[test]
fn the_summary_leaves_out_a_launchs_wait_for_the_one_ahead_and_the_table_keeps_it() {
    let troubles = Troubles::build();
    let said = text(&succeed(&mut troubles.run(&[], "overlap")).stderr);
    let seconds = said.split_once(" s of device time").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    assert!((4.0..8.0).contains(&seconds.unwrap_or(0.0)), "{said}");
    assert_eq!(troubles.0.scalar("SELECT sum(duration_ns) FROM launches"), 12_000_000_000u64);
}

#[test]
fn a_program_that_dies_of_an_allocation_is_told_who_holds_the_memory_and_one_that_recovers_is_not() {
    let troubles = Troubles::build();
    for mode in MODES {
        let death = troubles.death(mode, "out-of-memory").0;
        assert_eq!((&death["cause"], &death["source"]), (&json!("out-of-memory"), &line("// asks too much")));
        let memory = &death["memory"];
        let figures = ["asked_bytes", "held_bytes", "peak_bytes"].map(|name| memory[name].as_u64().unwrap() >> 20);
        assert_eq!(figures, [2048, 301, 901]);
        assert_eq!(
            memory["holders"][0],
            json!({"source": line("// holds most"), "bytes": 300 << 20, "allocations": 3})
        );
        for recovery in ["does-without", "launches-on", "takes-less"] {
            let said = text(&troubles.run(mode, recovery).output().unwrap().stderr);
            assert!(!said.contains("post-mortem"), "{said}");
            assert_eq!(answer(&troubles.0, &["report"])["post_mortems"], json!([]));
        }
    }
}
