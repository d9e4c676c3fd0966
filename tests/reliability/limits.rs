//! A request past a limit is refused by a collector that has little memory, and that then goes on.

use launchtrace_proto::MAX_REQUEST_BYTES;
use launchtrace_proto::v1::*;
use prost::Message;
use tonic::Code;

use crate::support::*;

const MEMORY_CAP: &str = "--data=536870912";

/// Sends a gRPC message as it is, and gives the answer's headers and trailers.
fn send(sandbox: &Sandbox, collector: &Collector, is_gzipped: bool, message: &[u8]) -> String {
    // One that is too long is refused for its stated length, and curl would miss that while it sends.
    let sent = if message.len() > MAX_REQUEST_BYTES { &[] } else { message };
    let frame = [&[is_gzipped.into()][..], &(message.len() as u32).to_be_bytes(), sent].concat();
    std::fs::write(sandbox.path("request"), frame).unwrap();
    let mut curl = sandbox.command("curl");
    curl.args(["-s", "--http2-prior-knowledge", "-D", "-", "-o", "answer", "--data-binary", "@request"]);
    curl.args(["-H", "content-type: application/grpc", "-H", "grpc-encoding: gzip"]).current_dir(sandbox.path(""));
    text(&curl.arg(format!("{}/launchtrace.v1.IngestService/Send", collector.endpoint)).output().unwrap().stdout)
}

fn field(tag: u32, bytes: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(tag, &bytes, &mut encoded);
    encoded
}

fn request(rows: Batch) -> Vec<u8> {
    let process = Some(Process { id: vec![1; 16], ..Process::default() });
    field(1, Batch { process, sequence: 1, ..rows }.encode_to_vec())
}

fn replays(count: u64, nodes: usize) -> Batch {
    let executions = Some(Executions { id: (0..count).map(|n| 1 + (n << 21)).collect(), ..Executions::default() });
    Batch {
        commands: Some(Commands { executions, action: vec![1; count as usize] }),
        actions: vec![Action { graph: 1, ..Action::default() }],
        graphs: vec![Graph { shape: vec![0; nodes], ..Graph::default() }],
        ..Batch::default()
    }
}

#[test]
fn requests_past_the_limits_are_refused_within_a_cap_on_memory() {
    let sandbox = Sandbox::new();
    let collector = Collector::start(&sandbox);
    succeed(sandbox.command("prlimit").args([MEMORY_CAP, "--pid", &collector.server.pid().to_string()]));
    let nearly_all = MAX_REQUEST_BYTES / 2 - 16;
    let long_text = || vec!["x".repeat(1 << 20)];
    let named_ranges = (1..=10_000).map(|id| Range { id, name: 1, ..Range::default() }).collect();
    let origins = (1..=10_000).map(|thread_id| Origin { thread_id, links: 1, ..Origin::default() }).collect();
    let huge_name = vec![Kernel { name: "k".repeat(32 << 20), ..Kernel::default() }];
    let invalid = [
        ("empty shapes", field(1, field(12, Vec::new()).repeat(nearly_all)), "in%20memory"),
        ("empty words of a command", field(1, field(1, field(7, Vec::new()).repeat(nearly_all))), "in%20memory"),
        ("empty batches", field(1, Vec::new()).repeat(9 << 20), "process"),
        ("billions of launches", request(replays(10_000, 1 << 20)), "launches"),
        (
            "a long name, often",
            request(Batch { texts: long_text(), ranges: named_ranges, ..Batch::default() }),
            "texts",
        ),
        ("long links, often", request(Batch { texts: long_text(), origins, ..Batch::default() }), "texts"),
        ("a huge name", request(Batch { kernels: huge_name, ..Batch::default() }), "kernels"),
    ];
    let has_code = |answer: &str, code: Code| answer.contains(&format!("grpc-status: {}\r", code as i32));
    for (what, message, cause) in invalid {
        let answer = send(&sandbox, &collector, false, &message);
        let is_refused = has_code(&answer, Code::InvalidArgument) && answer.contains(cause);
        assert!(is_refused, "{what}: {answer}{}", collector.server.log());
    }
    let answer = send(&sandbox, &collector, false, &vec![0; MAX_REQUEST_BYTES + 1]);
    assert!(has_code(&answer, Code::OutOfRange), "{answer}");
    let bomb = succeed(sandbox.command("sh").args(["-c", "head -c 600M /dev/zero | gzip -1"])).stdout;
    let answer = send(&sandbox, &collector, true, &bomb);
    let is_refused = has_code(&answer, Code::OutOfRange) || has_code(&answer, Code::ResourceExhausted);
    assert!(is_refused, "{answer}{}", collector.server.log());

    let answer = send(&sandbox, &collector, false, &request(replays(10_000, 100_000)));
    assert!(has_code(&answer, Code::Ok), "{answer}");
    collector.stop();
    assert_eq!(sandbox.scalar("SELECT count(*) FROM commands"), 10_000);
}

#[test]
fn a_long_query_with_a_byte_order_mark_is_refused_and_not_cut() {
    let sandbox = Sandbox::new();
    let sql = sandbox.file("long.sql", &format!("\u{feff}SELECT 1{}WHERE false", " ".repeat(64 << 10)));
    let output = sandbox.launchtrace(&["query", "-"]).stdin(std::fs::File::open(sql).unwrap()).output().unwrap();
    assert!(text(&output.stderr).contains("the limit is 65536"), "{output:?}");
}
