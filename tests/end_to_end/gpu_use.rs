//! How well a GPU is used, and its errors, on the doubles of the CUDA driver and of NVML.

use crate::answers_setup::*;
use crate::cuda_setup::{GPU_ID, build_nvml, build_program, on_double};
use crate::support::*;

#[test]
fn occupancy_and_its_limit_are_those_of_nvidias_calculator() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.run(&[], build_program(&sandbox, "usage_on_double.cpp"));
    let calculated = text(&succeed(on_double(&sandbox, run.arg("occupancy"))).stdout);
    let rows = sandbox.query("SELECT occupancy, occupancy_limit FROM launches ORDER BY launch_id");
    assert_eq!((rows.len(), calculated.lines().count()), (1200, 1200));
    for (row, line) in rows.iter().zip(calculated.lines()) {
        let words = Vec::from_iter(line.split(' '));
        let [warps, most] = [0, 1].map(|place| words[place].parse::<f64>().unwrap());
        assert!((row["occupancy"].as_f64().unwrap() - warps / most).abs() < 1e-9, "{row} and {line}");
        assert!(row["occupancy_limit"].as_str().map_or(warps == most, |limit| limit == words[2]), "{row} and {line}");
    }
    assert_eq!(sandbox.scalar("SELECT count(DISTINCT occupancy_limit) FROM launches"), 4);
}

#[test]
fn a_long_kernel_has_the_counters_of_its_time_and_a_refusal_costs_no_times() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.run(&["--kernel-counters"], build_program(&sandbox, "usage_on_double.cpp"));
    assert_eq!(succeed(on_double(&sandbox, run.arg("counters"))).stdout, b"counters released\n");
    let columns = "kernel, count(duration_ns), min(tensor_activity), max(memory_activity)";
    let kernels = sandbox.lines(columns, "FROM launches GROUP BY kernel ORDER BY kernel");
    assert_eq!(kernels, ["brief 200", "first 1", "lengthy 200 0.8 0.3"]);
    let counters = &answer(&sandbox, &["report"])["kernels"][0]["counters"];
    assert!(counters["launches"].as_u64() > Some(20) && counters["memory_activity"] == 0.3, "{counters}");
    let said = printed(&sandbox, &["report"]);
    assert!(
        said.lines().any(|line| line.starts_with("lengthy") && line.contains(" 80% ") && line.ends_with(" 30%")),
        "{said}"
    );

    let refused = succeed(run.env("DOUBLE_REFUSES_COUNTERS", "1"));
    assert!(text(&refused.stderr).contains("kernel counters missing (cupti_counters_refused); they need the right"));
    assert_eq!(sandbox.scalar("SELECT count(duration_ns) FROM launches"), 802);
}

#[test]
fn the_counters_tell_phases_apart_and_an_xid_at_the_very_end_is_in_the_post_mortem() {
    despite_noise(tell_phases_and_xid);
}

fn tell_phases_and_xid() {
    let sandbox = Sandbox::new();
    build_nvml(&sandbox);
    let mut run = sandbox.run(&["--sample-interval", "200ms"], build_program(&sandbox, "usage_on_double.cpp"));
    run.arg("phases").env("NVML_COUNTERS", sandbox.path("counters")).env("NVML_XIDS", sandbox.path("xids"));
    let said = text(&on_double(&sandbox, &mut run).output().unwrap().stderr);
    assert!(said.contains("its GPU reported Xid 31 at about that time: an access to an invalid address"), "{said}");

    let report = answer(&sandbox, &["report"]);
    assert_eq!(each(&report["post_mortems"][0]["xids"], "code"), json!([31]));
    let mut phases = report["phases"].as_array().unwrap().clone();
    phases.sort_by_key(|phase| phase["started_ns"].as_u64());
    assert_eq!(each(&phases.into(), "bound_by"), json!(["memory", "compute"]));
    let said = printed(&sandbox, &["report"]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains("bound by memory bandwidth: its memory was 85% busy, and its arithmetic 10%"), "{said}");

    let columns = "sm_activity, sm_occupancy, tensor_activity, arithmetic_activity, memory_activity";
    let counters = sandbox.lines(columns, "FROM device_samples ORDER BY sampled_ns");
    // The first follows the discovery at once, which is too short a time for them.
    assert!(counters[0].is_empty() && counters.contains(&"0.9 0.25 0.7 0.04 0.2".into()), "{counters:?}");
    let columns = "gpu_id, xid, xid_errors, ecc_corrected_errors, ecc_uncorrected_errors";
    assert_eq!(sandbox.lines(columns, "FROM device_samples WHERE xid IS NOT NULL"), [format!("{GPU_ID} 31 2 7 0")]);
}
