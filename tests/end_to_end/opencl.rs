//! What the OpenCL hook records of our own programs on PoCL, and that they cannot tell.

use crate::opencl_setup::{Program, Way};

const ARGUMENTS: &str = "arguments a JOIN launches l USING (process_id, launch_id)
    LEFT JOIN allocations m ON m.process_id = a.process_id AND m.allocation_id = a.allocation_id";

#[test]
fn launches_have_their_geometry_and_described_arguments() {
    let trace = Program::ours("arguments", &["-cl-kernel-arg-info"]).trace_and_compare(Way::Layer);
    assert_eq!(
        trace.lines(
            "SELECT dimensions, global_x, global_y, global_z, local_x, local_y, local_z, offset_x, offset_y, offset_z
             FROM launches WHERE kernel = 'shape' ORDER BY launch_id"
        ),
        ["1,100,1,1,,,,0,0,0", "2,8,6,1,4,3,1,5,6,0", "3,8,6,4,4,3,2,5,6,7", "1,1,1,1,1,1,1,0,0,0"]
    );
    let arguments_of = |kernel: &str, columns: &str| {
        trace
            .lines(&format!("SELECT {columns} FROM {ARGUMENTS} WHERE kernel = '{kernel}' ORDER BY launch_id, position"))
    };
    assert_eq!(
        arguments_of("scalars", "name, a.kind, a.size, value")[1..],
        [
            "tiny,scalar,1,-3",
            "small,scalar,2,65535",
            "negative,scalar,4,-123456",
            "large,scalar,8,1099511627776",
            "real,scalar,4,2.5",
            "triple,scalar,16,\"(1, 2, 3)\"",
            "both,struct,16,",
        ]
    );
    assert_eq!(
        arguments_of("memory", "name, a.kind, a.size, allocation_offset, m.size AS whole, freed_ns > 0"),
        [
            "whole,buffer,16384,0,16384,true",
            "part,buffer,512,4096,16384,true",
            "absent,pointer,8,,,",
            "scratch,local,192,,,"
        ]
    );
    assert_eq!(
        arguments_of("picture", "name, a.kind, m.kind AS held, m.size"),
        ["out,buffer,buffer,64", "image,image,image,512", "sampler,sampler,,"]
    );
    assert_eq!(
        arguments_of("shared", "a.kind, allocation_offset, m.kind AS held, m.size, a.address - m.address"),
        ["pointer,256,svm,2048,256"]
    );
    assert_eq!(arguments_of("cloned", "name, value"), ["out,", "value,22", "out,", "value,11"]);
    assert_eq!(
        trace.lines(
            "SELECT count(*), api, status, timing FROM launches
             WHERE queued_ns <= submitted_ns AND submitted_ns <= started_ns AND duration_ns = ended_ns - started_ns
             GROUP BY api, status, timing"
        ),
        ["10,opencl,complete,device"]
    );
}

#[test]
fn undescribed_arguments_have_no_names_and_are_known_by_their_handles() {
    let trace = Program::ours("arguments", &["-cl-mad-enable"]).trace_and_compare(Way::Layer);
    assert_eq!(trace.lines("SELECT count(name) FROM arguments"), ["0"]);
    assert_eq!(
        trace.lines(&format!(
            "SELECT kernel, a.kind, value FROM {ARGUMENTS}
             WHERE kernel IN ('memory', 'picture') AND position IN (1, 3) OR kernel = 'picture' AND position = 2
                OR kernel = 'scalars' AND position = 5
             ORDER BY launch_id, position"
        )),
        ["scalars,scalar,0x40200000", "memory,buffer,", "memory,local,", "picture,image,", "picture,sampler,"]
    );
}

#[test]
fn every_command_has_its_size_places_and_dependencies() {
    let trace = Program::ours("commands", &[]).trace_and_compare(Way::Layer);
    // Allocations are told apart by their sizes.
    assert_eq!(
        trace.lines(
            "SELECT name, c.kind, bytes, blocking, s.size AS source, source_offset, d.size, destination_offset
             FROM commands c LEFT JOIN allocations s ON s.allocation_id = source_allocation_id
                LEFT JOIN allocations d ON d.allocation_id = destination_allocation_id
             WHERE c.kind NOT IN ('marker', 'barrier', 'wait', 'user_event') ORDER BY command_id"
        ),
        [
            "clEnqueueFillBuffer,fill,2000,false,,,2000,0",
            "clEnqueueWriteBuffer,write,1000,false,,,1000,0",
            "clEnqueueCopyBuffer,copy,200,false,1000,16,2000,32",
            "clEnqueueReadBuffer,read,300,true,2000,8,,",
            "clEnqueueMapBuffer,map,128,true,1000,64,,",
            "clEnqueueUnmapMemObject,unmap,,false,,,1000,",
            "clEnqueueMigrateMemObjects,migrate,3000,false,,,,",
            "clEnqueueWriteBufferRect,write,30,true,,,1000,104",
            "clEnqueueCopyBufferRect,copy,30,false,1000,104,2000,0",
            "clEnqueueReadBufferRect,read,30,true,2000,44,,",
            "clEnqueueFillImage,fill,60,false,,,1024,",
            "clEnqueueWriteImage,write,60,true,,,4096,",
            "clEnqueueCopyImage,copy,60,false,1024,,4096,",
            "clEnqueueCopyImageToBuffer,copy,60,false,4096,,2000,40",
            "clEnqueueCopyBufferToImage,copy,60,false,2000,40,1024,",
            "clEnqueueReadImage,read,60,true,1024,,,",
            "clEnqueueMapImage,map,60,true,1024,,,",
            "clEnqueueSVMMemFill,fill,400,false,,,3000,128",
            "clEnqueueSVMMemcpy,copy,80,true,3000,128,,",
            "clEnqueueSVMMap,map,256,true,3000,0,,",
            "clEnqueueSVMUnmap,unmap,,false,,,3000,0",
        ]
    );
    assert_eq!(trace.lines("SELECT DISTINCT status FROM commands"), ["complete"]);
    assert_eq!(
        trace.lines(
            "SELECT name, kind, timing FROM commands
             WHERE kind IN ('marker', 'barrier', 'wait', 'user_event') ORDER BY command_id"
        ),
        [
            "clCreateUserEvent,user_event,host",
            "clEnqueueMarkerWithWaitList,marker,device",
            "clEnqueueBarrierWithWaitList,barrier,device",
            "clWaitForEvents,wait,host",
            "clEnqueueBarrier,barrier,unsupported",
            "clEnqueueMarker,marker,device",
            "clFinish,wait,host",
        ]
    );
    assert_eq!(
        trace.lines(
            "WITH work AS (SELECT launch_id AS id, kernel AS what FROM launches
                           UNION ALL SELECT command_id, kind FROM commands)
             SELECT later.what AS later, earlier.what FROM dependencies d
                JOIN work later ON later.id = d.id JOIN work earlier ON earlier.id = d.waits_for_id
             ORDER BY d.id, d.waits_for_id"
        ),
        ["advance,user_event", "marker,advance", "barrier,advance", "barrier,marker", "wait,barrier"]
    );
    assert_eq!(
        trace.lines(
            "SELECT in_order, q.context_id = l.context_id, d.compute_units > 0, timing
             FROM launches l JOIN queues q USING (queue_id) JOIN devices d ON d.device_id = l.device_id"
        ),
        ["false,true,true,device"]
    );
}

#[test]
fn the_program_sees_the_same_properties_counts_and_errors() {
    for way in [Way::Layer, Way::Preload, Way::Both] {
        let trace = Program::ours("transparency", &[]).trace_and_compare(way);
        assert_eq!(trace.output.status.code(), Some(3));
        assert_eq!(
            trace.lines("SELECT count(*), count(duration_ns) FROM launches WHERE status = 'complete'"),
            ["7,7"],
            "{way:?}"
        );
        assert_eq!(
            trace.lines("SELECT kernel, error, duration_ns FROM launches WHERE status = 'failed' ORDER BY launch_id"),
            [
                "advance,CL_INVALID_COMMAND_QUEUE,",
                "advance,CL_INVALID_WORK_DIMENSION,",
                "advance,CL_INVALID_WORK_GROUP_SIZE,"
            ]
        );
        assert_eq!(
            trace.lines("SELECT kind, error FROM commands WHERE status = 'failed' ORDER BY command_id"),
            [
                "read,CL_INVALID_EVENT_WAIT_LIST",
                "read,CL_INVALID_EVENT_WAIT_LIST",
                "read,CL_INVALID_MEM_OBJECT",
                "read,CL_INVALID_VALUE",
                "map,CL_INVALID_VALUE",
                "map,CL_INVALID_MEM_OBJECT",
                "wait,CL_INVALID_COMMAND_QUEUE",
                "wait,CL_INVALID_VALUE",
            ]
        );
    }
}

#[test]
fn threads_on_out_of_order_queues_keep_their_own_arguments_and_order() {
    let options = ["1000", "threads", "out-of-order", "events", "arguments"];
    let trace = Program::ours("launch_loop", &options).trace(Way::Layer);
    assert_eq!(
        trace.lines(
            "SELECT count(*), count(duration_ns), count(DISTINCT queue_id), sum(CAST(step = turn - 1 AS INT)) FROM (
                SELECT thread_id, queue_id, duration_ns, CAST(value AS BIGINT) AS step,
                    row_number() OVER (PARTITION BY thread_id ORDER BY launch_id) AS turn
                FROM launches JOIN arguments USING (launch_id) WHERE name = 'number'
             ) GROUP BY thread_id"
        ),
        ["1000,1000,1,1000"; 4]
    );
}
