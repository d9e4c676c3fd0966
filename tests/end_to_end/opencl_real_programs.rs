//! Programs and libraries that others wrote, traced on PoCL.

use crate::opencl_setup::{Program, Way};

const LAUNCHES: &str = "SELECT kernel, argument_count, global_x, local_x FROM launches ORDER BY launch_id";
const OUTCOMES: &str = "SELECT DISTINCT status, timing, duration_ns >= 0 FROM launches";

#[test]
fn clpeak_gives_the_same_rows_under_run_and_under_plain_preloading() {
    let clpeak = || Program::installed("clpeak", &["--kernel-latency"]);
    let witnessed = clpeak().witnessed_launches();
    assert!(witnessed.len() > 1000);
    for trace in [clpeak().trace(Way::Layer), clpeak().trace(Way::Preload)] {
        assert!(trace.output.status.success());
        assert!(String::from_utf8_lossy(&trace.output.stdout).contains("Kernel launch latency"));
        let rows = trace.lines(LAUNCHES);
        assert!(rows == witnessed, "{} rows for {} launches, from {:?}", rows.len(), witnessed.len(), rows.first());
        assert_eq!(trace.lines(OUTCOMES), ["complete,device,true"]);
        // Its kernel reads one buffer and writes another.
        assert_eq!(
            trace.lines("SELECT count(*), count(DISTINCT allocation_id) FROM arguments WHERE kind = 'buffer'"),
            [format!("{},2", 2 * witnessed.len())]
        );
    }
}

#[test]
fn clblast_passes_its_own_tests_with_a_row_for_each_launch() {
    let tests = || Program::installed("clblast_test_xaxpy", &["-q"]);
    let witnessed = tests().witnessed_launches();
    assert!(witnessed.len() > 100);
    let trace = tests().trace_and_compare(Way::Layer);
    assert!(trace.output.status.success());
    assert_eq!(trace.lines(LAUNCHES), witnessed);
    assert_eq!(trace.lines(OUTCOMES), ["complete,device,true"]);
}

#[test]
fn a_clblast_routine_shows_the_tuning_and_arguments_that_it_was_given() {
    let trace = Program::ours("saxpy", &[]).trace_and_compare(Way::Layer);
    assert_eq!(trace.output.stdout, b"4020\n");
    // 1,000 elements, rounded up to groups of 32 work-items that take 2 each.
    assert_eq!(trace.lines(LAUNCHES), ["Xaxpy,8,512,32"]);
    assert_eq!(
        trace.lines("SELECT kind, size, value FROM arguments ORDER BY position"),
        [
            "scalar,4,0x000003e8",
            "scalar,4,0x3fc00000",
            "buffer,4040,",
            "scalar,4,0x0000000a",
            "scalar,4,0x00000001",
            "buffer,4080,",
            "scalar,4,0x00000014",
            "scalar,4,0x00000001",
        ]
    );
}

#[test]
fn pyopencl_is_traced_through_the_loader_in_its_wheel() {
    for way in [Way::Layer, Way::Preload, Way::Both] {
        let trace = Program::python("scale.py").trace_and_compare(way);
        assert_eq!((trace.output.status.code(), &trace.output.stdout[..]), (Some(5), &b"1260.0 0\n"[..]));
        assert_eq!(
            trace.lines("SELECT kernel, dimensions, global_x, global_y, local_x, local_y, timing FROM launches"),
            ["scale,2,16,6,8,2,device"; 3],
            "{way:?}"
        );
        let expected = ["1.5", "2.5", "3.5"].map(|factor| {
            [
                "cells,buffer,384,".into(),
                format!("factor,scalar,4,{factor}"),
                "width,scalar,4,16".into(),
                "scratch,local,48,".into(),
            ]
        });
        assert_eq!(
            trace.lines("SELECT name, kind, size, value FROM arguments ORDER BY launch_id, position"),
            expected.concat()
        );
    }
}
