//! Programs that die, fork, exec, or never touch a GPU.

use std::os::unix::process::ExitStatusExt;

use crate::opencl_setup::{Program, Trace, Way};

/// `endings.c` gives its launches the sizes 1, 2, 3 and so on.
fn assert_has_launches(trace: &Trace, count: u32) {
    let sizes: Vec<_> = (1..=count).map(|size| size.to_string()).collect();
    assert_eq!(trace.lines("SELECT global_x FROM launches ORDER BY launch_id"), sizes);
}

/// On PoCL each new size can mean a new compilation, so the counts there are small.
const FEW: u32 = 6;

fn ending(how: &str, count: u32) -> Program {
    Program::ours("endings", &[how, &count.to_string()])
}

#[test]
fn a_program_that_dies_keeps_every_launch() {
    for (how, code, signal) in
        [("segv", None, Some(libc::SIGSEGV)), ("kill", None, Some(libc::SIGKILL)), ("_exit", Some(7), None)]
    {
        for (program, count) in [(ending(how, FEW), FEW), (ending(how, 1000).on_double(), 1000)] {
            let trace = program.trace(Way::Layer);
            assert_eq!((trace.output.status.code(), trace.output.status.signal()), (code, signal), "{how}");
            assert_has_launches(&trace, count);
            assert_eq!(trace.lines("SELECT count(*) FROM arguments"), [(4 * count).to_string()]);
            assert_eq!(trace.lines("SELECT count(duration_ns) FROM launches WHERE status <> 'complete'"), ["0"]);
        }
    }
}

#[test]
fn a_crash_inside_the_driver_leaves_its_launch_unfinished() {
    let trace = ending("finish", 100).on_double().env("DOUBLE_CRASH_AT", "40").trace(Way::Layer);
    assert_eq!(trace.output.status.signal(), Some(libc::SIGSEGV));
    assert_has_launches(&trace, 40);
    assert_eq!(trace.lines("SELECT kernel, status FROM launches WHERE global_x = 40"), ["advance,unfinished"]);
}

#[test]
fn timings_survive_an_exit_straight_after_a_wait() {
    for how in ["finish-then-_exit", "read-then-_exit"] {
        let trace = ending(how, FEW).trace(Way::Layer);
        assert_eq!(trace.output.status.code(), Some(7));
        assert_eq!(trace.lines("SELECT count(duration_ns) FROM launches"), [FEW.to_string()], "{how}");
    }
}

#[test]
fn timings_reach_the_store_while_the_program_is_idle() {
    for how in ["idle", "release-then-idle"] {
        ending(how, FEW).trace_until("SELECT count(duration_ns) FROM launches", &FEW.to_string());
    }
}

/// Each process's launches and timings, and its parent's launches, with the largest first.
fn processes(trace: &Trace) -> Vec<String> {
    trace.lines(
        "WITH counts AS (SELECT process_id, count(*) AS launches, count(duration_ns) AS timed, max(kernel) AS kernel
                         FROM launches GROUP BY process_id)
         SELECT own.launches, own.timed, own.kernel, parent.launches AS parents
         FROM counts own JOIN processes p USING (process_id)
            LEFT JOIN counts parent ON parent.process_id = p.parent_process_id
         ORDER BY own.launches DESC",
    )
}

/// PoCL's worker threads do not survive a fork, so this runs on the double.
#[test]
fn a_forked_child_is_its_own_process() {
    for how in ["fork", "fork-and-reuse"] {
        let trace = ending(how, 100).on_double().trace(Way::Layer);
        assert!(trace.output.status.success());
        assert_eq!(processes(&trace), ["101,101,advance,", "50,50,advance,101"], "{how}");
    }
}

#[test]
fn a_program_started_by_exec_is_its_own_process() {
    for (how, pids) in [("spawn", 2), ("exec", 1)] {
        let trace = ending(how, FEW).trace(Way::Layer);
        assert!(trace.output.status.success());
        assert_eq!(
            trace.lines("SELECT count(*) AS n, count(duration_ns) FROM launches GROUP BY process_id ORDER BY n"),
            ["3,3", "6,6"]
        );
        assert_eq!(
            trace.lines("SELECT count(DISTINCT pid), count(DISTINCT run_id) FROM processes"),
            [format!("{pids},1")]
        );
    }
}

#[test]
fn a_program_without_a_gpu_runs_as_it_would_alone() {
    let script = "echo out; grep -E '^(Threads|SigBlk|SigCgt)' /proc/self/status; ls /proc/$$/fd; exit 42";
    for way in [Way::Layer, Way::Preload, Way::Both] {
        let trace = Program::installed("sh", &["-c", script]).trace_and_compare(way);
        assert_eq!(trace.output.status.code(), Some(42));
        assert_eq!(trace.lines("SELECT count(*) FROM processes"), ["0"], "{way:?}");
    }
}
