//! The collector's gRPC and HTTP services, as other clients see them.

use std::io::{Read, Write};

use launchtrace_proto::v1::ingest_service_client::IngestServiceClient;
use launchtrace_proto::v1::*;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

use crate::support::*;

fn one_launch() -> Batch {
    Batch {
        process: Some(Process { id: vec![1; 16], ..Process::default() }),
        sequence: 1,
        launches: Some(Launches {
            executions: Some(Executions { id: vec![1], ..Executions::default() }),
            ..Launches::default()
        }),
        ..Batch::default()
    }
}

#[test]
fn a_python_client_made_from_the_proto_file_sends_launches() {
    let sandbox = Sandbox::new();
    let collector = Collector::start(&sandbox);
    let mut protoc = sandbox.command(python());
    protoc.args([
        "-m",
        "grpc_tools.protoc",
        "--python_out=.",
        "--grpc_python_out=.",
        "launchtrace/v1/ingest.proto",
        "-I",
    ]);
    succeed(protoc.arg(repository("proto")).current_dir(sandbox.path("")));
    let mut client = sandbox.command(python());
    client.arg(repository("tests/programs/protocol/client.py")).arg(collector.endpoint.trim_start_matches("http://"));
    succeed(client.env("PYTHONPATH", sandbox.path("")).env("no_grpc_proxy", "127.0.0.1"));
    let sql =
        "SELECT kernel, global_x, duration_ns, value FROM launches JOIN arguments USING (launch_id) ORDER BY launch_id";
    let row = |duration, value| json!({"kernel": "scale", "global_x": 1024, "duration_ns": duration, "value": value});
    assert_eq!(sandbox.query(sql), [row(500, "2.5"), row(700, "0.5")]);
}

#[tokio::test]
async fn bad_batches_are_refused_by_field_and_a_resend_counts_once() {
    let sandbox = Sandbox::new();
    let collector = Collector::start(&sandbox);
    let mut client = IngestServiceClient::connect(collector.endpoint.clone()).await.unwrap();
    type Spoil = fn(&mut Batch);
    let faults: [(&str, Spoil); 6] = [
        ("process is missing", |batch| batch.process = None),
        ("sequence", |batch| batch.sequence = 0),
        ("launches.shape refers", |batch| batch.launches.as_mut().unwrap().shape = vec![3]),
        ("launches.shape has 2", |batch| batch.launches.as_mut().unwrap().shape = vec![0, 0]),
        ("arguments.parameter", |batch| batch.argument_set_ends = vec![u32::MAX]),
        ("contexts.trace_id", |batch| batch.contexts = vec![TraceContext::default()]),
    ];
    for (field, spoil) in faults {
        let mut batch = one_launch();
        spoil(&mut batch);
        let status = client.send(SendRequest { batch: Some(batch) }).await.unwrap_err();
        assert!(status.code() == Code::InvalidArgument && status.message().contains(field), "{status:?}");
    }
    for batch in [one_launch(), one_launch(), Batch { sequence: 2, launches: None, ..one_launch() }, one_launch()] {
        client.send(SendRequest { batch: Some(batch) }).await.unwrap();
    }
    let row = json!({"kernel": null, "global_x": null, "offset_x": 0, "queued_ns": null, "status": "unfinished"});
    assert_eq!(sandbox.query("SELECT kernel, global_x, offset_x, queued_ns, status FROM launches"), [row]);
}

#[tokio::test]
async fn the_collector_answers_health_checks_and_reflection() {
    let sandbox = Sandbox::new();
    let collector = Collector::start(&sandbox);
    let channel = launchtrace_shipper::connect_now(&collector.endpoint).await.unwrap();
    for service in ["", "launchtrace.v1.IngestService"] {
        let health = HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await;
        assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    }
    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let answers = ServerReflectionClient::new(channel).server_reflection_info(tokio_stream::once(list)).await;
    let services = answers.unwrap().into_inner().message().await.unwrap();
    assert!(format!("{services:?}").contains("launchtrace.v1.IngestService"));

    for (route, body) in [("/healthz", "ok"), ("/readyz", "ok"), ("/metrics", "launchtrace_spans_sent_total 0")] {
        let (mut stream, mut response) =
            (std::net::TcpStream::connect(("127.0.0.1", collector.http_port)).unwrap(), String::new());
        write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 200") && response.contains(body), "{response}");
    }
}
