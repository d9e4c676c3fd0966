//! The CUDA hook under a double of the driver and CUPTI that is built with NVIDIA's headers.
//! `scripts/test-cuda` runs the tests that need a device.

use std::process::Command;

use crate::cuda_setup::{build, on_double};
use crate::support::*;

pub fn traced(sandbox: &Sandbox, options: &[&str], mode: &str) -> Command {
    let mut run = sandbox.run(options, build(sandbox));
    on_double(sandbox, run.arg(mode));
    run
}

const BY_SCALE: &str = "FROM launches JOIN arguments USING (launch_id) WHERE position = 0 ORDER BY launch_id";

#[test]
fn launches_and_copies_have_their_shapes_arguments_and_times() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &[], "work"));
    let columns = "value, global_x, global_y, local_x, registers, shared_memory_bytes, cluster_x, duration_ns, error";
    assert_eq!(
        sandbox.lines(columns, BY_SCALE),
        ["2.5 32 8 32 24 128 1000", "3.5 256 1 64 24 100 2 4000", "4.5 0 8 32 24 128 CUDA_ERROR_INVALID_VALUE"]
    );
    assert_eq!(
        sandbox.lines("name, kernel", "FROM ranges JOIN launches USING (range_id)"),
        ["step scale(float, float*)"]
    );
    let pointers = "FROM arguments JOIN allocations m USING (allocation_id) WHERE freed_ns IS NOT NULL";
    assert_eq!(sandbox.lines("type, m.size, allocation_offset", pointers), ["float* 1000 16"; 3]);
    assert_eq!(
        sandbox.lines("name, kind, bytes, destination_offset, timing", "FROM commands ORDER BY command_id"),
        [
            "cuMemcpyHtoD write 99 16 device",
            "cuMemcpy2D write 15 21 device",
            "cuMemcpy3D copy 42 321 device",
            "cuCtxSynchronize wait host"
        ]
    );
    assert_eq!(sandbox.scalar("SELECT count(*) FROM gaps"), 0);
}

#[test]
fn a_kernels_local_memory_is_asked_for_once_and_a_node_has_it_too() {
    for options in [&[], INTERCEPT] {
        let sandbox = Sandbox::new();
        succeed(&mut traced(&sandbox, options, "work"));
        assert_eq!(sandbox.lines("private_memory_bytes", "FROM launches"), ["48"; 3]);
    }
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &[], "graph"));
    assert_eq!(sandbox.lines("private_memory_bytes % 48", "FROM launches"), ["0"; 4]);
}

#[test]
fn a_graph_runs_at_its_replays_and_keeps_its_node_ids_through_an_update() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &[], "graph"));
    let columns = "node_id, value, global_x, status, duration_ns";
    let nodes = ["1 1.0 32 complete", "2 2.0 64 complete", "1 1.0 32 complete", "2 3.0 16 complete"];
    assert_eq!(sandbox.lines(columns, BY_SCALE), nodes);
    assert_eq!(sandbox.lines("duration_ns", "FROM commands WHERE kind = 'graph'"), ["77", "77"]);

    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &["--graphs", "nodes"], "graph"));
    let timed: Vec<_> = nodes.iter().zip([1000, 2000, 1000, 2000]).map(|(node, ns)| format!("{node} {ns}")).collect();
    assert_eq!(sandbox.lines(columns, BY_SCALE), timed);
}

#[test]
fn the_kernels_of_a_while_node_have_a_row_for_each_turn_or_a_gap() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &["--graphs", "nodes"], "while-node"));
    let turn = "2.0 64 2000";
    assert_eq!(sandbox.lines("value, global_x, duration_ns", BY_SCALE), ["1.0 32 1000", turn, turn, turn]);
    assert_eq!(sandbox.scalar("SELECT count(*) FROM gaps"), 0);

    let sandbox = Sandbox::new();
    let said = text(&succeed(&mut traced(&sandbox, &[], "while-node")).stderr);
    assert!(said.contains("an unknown number (cuda_conditional_graph_node); --graphs nodes records them"), "{said}");
}

#[test]
fn each_nvtx_domain_has_its_own_stack_and_a_payload_can_end_a_range() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &[], "domains"));
    let from = "FROM launches LEFT JOIN ranges USING (range_id) ORDER BY launch_id";
    assert_eq!(sandbox.lines("coalesce(name, '-')", from), ["reduce", "-", "step", "reduce", "-"]);
    assert_eq!(sandbox.lines("count(*), count(ended_ns)", "FROM ranges"), ["3 3"]);
}

#[test]
fn pytorchs_ranges_keep_their_shapes_and_lose_their_numbers() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &[], "operators"));
    let from = "FROM launches JOIN ranges USING (range_id) GROUP BY name, global_x ORDER BY 1";
    assert_eq!(
        sandbox.lines("name, global_x, count(*)", from),
        ["aten::neg, sizes = [[1, 8]] 32 50", "aten::neg, sizes = [[2, 8]] 64 50"]
    );
}

#[test]
fn an_openmp_region_on_cuda_is_one_row_with_the_size_and_time_of_its_kernel() {
    let sandbox = Sandbox::new();
    let libraries = crate::openmp::path_with_region_library(&sandbox);
    succeed(traced(&sandbox, &[], "under-openmp").env("LD_LIBRARY_PATH", libraries));
    assert_eq!(sandbox.lines("api, global_x, duration_ns", "FROM launches"), ["openmp 64 2000"]);
}

#[test]
fn the_programs_profiler_gets_its_records_and_timing_comes_back() {
    for mode in ["profiler", "profiler-v2"] {
        let sandbox = Sandbox::new();
        assert_eq!(text(&succeed(&mut traced(&sandbox, &[], mode)).stdout), "ended at 2007, 2 callbacks\n", "{mode}");
        assert_eq!(
            sandbox.lines("value, status, timing, duration_ns", BY_SCALE),
            ["1.0 complete device 1000", "2.0 complete lost", "3.0 complete device 3000"]
        );
        assert_eq!(sandbox.lines("reason", "FROM gaps"), ["cupti_timing_lent_to_profiler"]);
    }
}

#[test]
fn whoever_asks_for_a_core_dump_gets_it() {
    const ASKS: &str = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
    let sandbox = Sandbox::new();
    let output = succeed(traced(&sandbox, &["--graphs", "nodes"], "fault").env(ASKS, "1"));
    assert_eq!(output.stdout, b"core dump\n");
    assert_eq!(text(&output.stderr).matches("traced as under --cuda intercept").count(), 1);
    assert_eq!(sandbox.lines("value, timing", BY_SCALE), ["1.0 skipped"]);

    // A script asks after `run` has chosen.
    let mut late = sandbox.run(&[], "env");
    late.arg(format!("{ASKS}=1")).arg(sandbox.path("program")).arg("fault");
    assert_eq!(succeed(on_double(&sandbox, &mut late)).stdout, b"core dump\n");
    assert_eq!(sandbox.lines("reason", "FROM gaps"), ["cuda_core_dump_asked"]);
}

#[test]
fn a_program_with_graphs_is_warned_once_of_an_old_cupti_whose_leak_cannot_be_stopped() {
    let sandbox = Sandbox::new();
    let warnings = |command: &mut Command| text(&succeed(command).stderr).matches("this CUPTI may leak").count();
    // 13.2 crashes if it is asked for its enabled kinds, and 13.4 is the last that leaks.
    for version in ["130201", "130401"] {
        assert_eq!(warnings(traced(&sandbox, &[], "graph").env("DOUBLE_CUPTI_VERSION", version)), 1);
        assert_eq!(warnings(traced(&sandbox, &[], "work").env("DOUBLE_CUPTI_VERSION", version)), 0);
        assert_eq!(warnings(traced(&sandbox, INTERCEPT, "graph").env("DOUBLE_CUPTI_VERSION", version)), 0);
    }
    assert_eq!(warnings(&mut traced(&sandbox, &[], "graph")), 0);
}

#[test]
fn a_kernel_that_goes_on_does_not_make_cupti_hoard_the_times_of_later_ones() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, &["--lossless"], "persistent"));
    assert_eq!(
        sandbox.lines("timing, count(*)", "FROM launches GROUP BY timing ORDER BY 1"),
        ["device 40000", "lost 1"]
    );
    assert_eq!(sandbox.lines("reason, count", "FROM gaps"), ["cupti_withheld_timings 0"]);
}

#[test]
fn where_calls_cannot_be_redirected_the_hook_stands_down_and_says_why() {
    let sandbox = Sandbox::new();
    let output = succeed(traced(&sandbox, &[], "profiler").env("DOUBLE_REFUSES_MPROTECT", "1"));
    assert_eq!(text(&output.stdout), "ended at 2007, 2 callbacks\n");
    succeed(traced(&sandbox, INTERCEPT, "work").env("DOUBLE_REFUSES_MPROTECT", "1"));
    assert_eq!(sandbox.lines("reason", "FROM gaps ORDER BY 1"), ["cuda_intercept_refused", "cupti_sharing_refused"]);
}

#[test]
fn a_graph_that_was_made_under_a_profiler_shows_it_its_kernels_and_is_timed_afterwards() {
    let sandbox = Sandbox::new();
    let said = text(&succeed(&mut traced(&sandbox, &[], "graph-under-profiler")).stdout);
    assert_eq!(said.matches("ended at").count(), 1, "{said}");
    let replays = "FROM commands WHERE kind = 'graph' ORDER BY command_id";
    assert_eq!(sandbox.lines("timing, duration_ns", replays), ["lost", "device 77"]);
}

#[test]
fn without_cupti_to_itself_the_hook_stands_down_and_says_why() {
    let sandbox = Sandbox::new();
    assert_eq!(text(&succeed(&mut traced(&sandbox, &[], "profiler-first")).stdout), "ended at 2007, 2 callbacks\n");
    succeed(traced(&sandbox, &[], "work").env("LAUNCHTRACE_CUPTI", sandbox.path("absent")));
    assert_eq!(sandbox.lines("reason, count", "FROM gaps ORDER BY 1"), ["cupti_in_use", "cupti_not_found"]);

    let beside_tool =
        succeed(sandbox.run(&[], "printenv").arg("CUDA_INJECTION64_PATH").env("CUDA_INJECTION64_PATH", "/tool.so"));
    assert_eq!(text(&beside_tool.stdout), "/tool.so\n");
    assert_eq!(text(&beside_tool.stderr).matches("CUDA is not traced").count(), 1);
    assert_eq!(sandbox.scalar("SELECT count(*) FROM launches"), 0);
}

const INTERCEPT: &[&str] = &["--cuda", "intercept"];

#[test]
fn intercepting_gives_the_same_rows_and_times_only_replays() {
    for mode in ["work", "graph"] {
        let [by_cupti, intercepted] = [&[], INTERCEPT].map(|options| {
            let sandbox = Sandbox::new();
            succeed(&mut traced(&sandbox, options, mode));
            sandbox
        });
        for (columns, rest) in [
            ("value, global_x, global_y, local_x, shared_memory_bytes, cluster_x, node_id, status, error", BY_SCALE),
            ("name, kind, bytes, destination_offset, status", "FROM commands ORDER BY command_id"),
            ("duration_ns", "FROM commands WHERE kind = 'graph'"),
            ("size, freed_ns IS NULL", "FROM allocations"),
            ("reason", "FROM gaps"),
        ] {
            assert_eq!(intercepted.lines(columns, rest), by_cupti.lines(columns, rest));
        }
        assert_eq!(intercepted.lines("timing", "FROM launches GROUP BY timing"), ["skipped"]);
    }
}

#[test]
fn intercepting_keeps_its_events_from_captures_and_dead_contexts_and_ends_only_what_is_proved() {
    let sandbox = Sandbox::new();
    succeed(&mut traced(&sandbox, INTERCEPT, "events"));
    assert_eq!(sandbox.lines("duration_ns", "FROM commands WHERE kind = 'graph'"), ["77"; 3]);
    let endings = sandbox.lines("value, status", BY_SCALE);
    assert_eq!(endings[..3], ["1.0 complete"; 3]);
    assert_eq!(endings[3..], ["2.0 complete", "3.0 complete", "4.0 unfinished"]);
}

#[test]
fn a_context_is_released_and_the_program_ends_while_the_driver_holds_the_hooks_thread() {
    let sandbox = Sandbox::new();
    assert_eq!(succeed(&mut traced(&sandbox, INTERCEPT, "hung-query")).stdout, b"released\n");
    assert_eq!(sandbox.lines("count(*), count(duration_ns)", "FROM commands WHERE kind = 'graph'"), ["1 0"]);
}

#[test]
fn intercepting_needs_no_driver_and_refuses_to_time_nodes() {
    let sandbox = Sandbox::new();
    assert_eq!(text(&succeed(sandbox.run(INTERCEPT, "echo").arg("alone")).stdout), "alone\n");
    let refused = sandbox.run(&["--cuda", "intercept", "--graphs", "nodes"], "true").output().unwrap();
    assert!(!refused.status.success() && text(&refused.stderr).contains("--graphs nodes needs CUPTI"));
}
