//! Programs that others wrote, on lavapipe and above the validation layer.

use crate::support::succeed;
use crate::vulkan_setup::Program;

const GEOMETRY: &str = "global_x, global_y, global_z, local_x, local_y, local_z";

/// Checks the launches against each direct dispatch that a layer of the tests' own saw untraced.
fn assert_as_witnessed(program: Program) {
    let log = program.sandbox.path("witness.log");
    let recorded = program.launches("global_x / local_x, global_y / local_y, global_z / local_z");
    let witnessed = program.above("witness").env("WITNESS_LOG", &log);
    succeed(&mut witnessed.bare());
    assert_eq!(recorded, std::fs::read_to_string(log).unwrap().lines().collect::<Vec<_>>());
    assert_eq!(witnessed.lines("SELECT DISTINCT api, status, timing FROM launches"), ["vulkan,complete,device"]);
}

#[test]
fn wgpu_py() {
    let program = Program::python("on_wgpu_py.py");
    assert_eq!(program.trace_and_compare(), "12053392\n");
    assert_eq!(
        program.launches(&format!("kernel, {GEOMETRY}, timing")),
        ["square,128,2,1,16,2,1,device", "square,48,2,1,16,2,1,device"]
    );
    for launch in 0..2 {
        let columns = "\"group\", binding, a.size, allocation_offset, m.size AS whole";
        assert_eq!(program.arguments(launch, columns), ["0,0,1024,256,2048", "0,1,1024,0,1024"]);
    }
    assert_eq!(program.lines("SELECT name FROM commands WHERE kind = 'other'"), ["wgpu internal dispatch"]);
}

#[test]
fn ncnn() {
    let program = Program::python("on_ncnn.py");
    assert_eq!(program.trace_and_compare(), "2770.0\n");
    // Upload, rectify, pool, download. The pooling takes 24 by 16 by 3 to 12 by 8 by 3.
    assert_eq!(program.launches("global_x, global_y")[2], "12,8");
    let pooling = program.arguments(2, "name, value");
    for expected in ["bottom_blob,", "top_blob,", "p.w,24", "p.h,16", "p.c,3", "p.outw,12", "p.outh,8"] {
        assert!(pooling.iter().any(|found| found == expected), "{expected} in {pooling:?}");
    }
    assert_as_witnessed(program);
}

#[test]
fn taichi() {
    let program = Program::python("on_taichi.py").env("TI_SKIP_VERSION_CHECK", "ON");
    assert!(program.trace_and_compare().ends_with("\n50319360\n"));
    assert_eq!(program.launches(GEOMETRY)[..3], ["4096,1,1,64,1,1"; 3]);
    assert_eq!(program.arguments(0, "name, a.size")[1], format!("root_buffer_0_u32,{}", 4096 * 4));
    assert_as_witnessed(program);
}

#[test]
fn ffmpeg() {
    let arguments = "-v error -nostdin -init_hw_device vulkan=v -filter_hw_device v -f lavfi -i testsrc=s=128x96 \
        -frames:v 5 -vf format=rgba,hwupload,hflip_vulkan,hwdownload,format=rgba -f md5 -";
    let program = Program::installed("ffmpeg", &arguments.split_whitespace().collect::<Vec<_>>())
        // Alone too, FFmpeg fails the checks between submissions, in messages that differ by run.
        .env("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT");
    assert!(program.trace_and_compare().contains("MD5="));
    assert_eq!(program.launches("global_x, global_y, global_z"), ["128,96,1"; 5]);
    assert_eq!(
        program.arguments(0, "name, a.kind, m.kind AS held"),
        ["input_image[0],image,image", "output_image[0],image,image"]
    );
    assert_as_witnessed(program);
}

#[test]
fn vkcube_draws_as_it_does_alone() {
    let program = Program::installed("xvfb-run", &["--auto-servernum", "vkcube", "--c", "10"]);
    program.trace_and_compare();
    assert_eq!(program.launches("kernel"), [""; 0]);
    assert_eq!(program.lines("SELECT DISTINCT status FROM commands WHERE name = 'vkQueueSubmit'"), ["complete"]);
}
