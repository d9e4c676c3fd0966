//! Launches a second through gRPC to acknowledged, on one collector core, beside rotel taking the
//! same launches as spans. The batches are recorded from real OpenCL programs first.
//!
//! Usage: cargo bench --no-default-features --bench ingest    (after scripts/install-packages test)

#[allow(dead_code, unused_imports)]
#[path = "../tests/end_to_end/support/mod.rs"]
mod support;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use launchtrace_proto::v1::ingest_service_client::IngestServiceClient;
use launchtrace_proto::v1::ingest_service_server::{IngestService, IngestServiceServer};
use launchtrace_proto::v1::{Batch, SendRequest, SendResponse};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use support::*;
use tonic::{Request, Response, Status};

const CLIENTS: usize = 4;
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct Capture {
    batches: Arc<Mutex<Vec<Batch>>>,
    exports: Arc<Mutex<Vec<ExportTraceServiceRequest>>>,
}

#[tonic::async_trait]
impl IngestService for Capture {
    async fn send(&self, request: Request<SendRequest>) -> Result<Response<SendResponse>, Status> {
        self.batches.lock().unwrap().extend(request.into_inner().batch);
        Ok(Response::new(SendResponse {}))
    }
}

#[tonic::async_trait]
impl TraceService for Capture {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.exports.lock().unwrap().push(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

/// A program's batches, and the spans that a collector with no limits makes of them.
async fn record(program: &[&str]) -> (Vec<Batch>, Vec<ExportTraceServiceRequest>) {
    let (sandbox, capture) = (Sandbox::new(), Capture::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut server = tonic::transport::Server::builder();
    let ingest = IngestServiceServer::new(capture.clone()).max_decoding_message_size(usize::MAX);
    let services = server.add_service(ingest).add_service(TraceServiceServer::new(capture.clone()));
    tokio::spawn(services.serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)));
    succeed(sandbox.run(&["--endpoint", &url, "--lossless"], program[0]).args(&program[1..]));

    let collector = Collector::start_with(&sandbox, free_port(), |command| {
        command.args(["--spans-per-trace", "0", "--spans-per-second", "0"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &url).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    });
    let batches = capture.batches.lock().unwrap().clone();
    let mut client = IngestServiceClient::connect(collector.endpoint.clone()).await.unwrap();
    for batch in &batches {
        client.send(SendRequest { batch: Some(batch.clone()) }).await.unwrap();
    }
    collector.stop();
    (batches, capture.exports.lock().unwrap().clone())
}

/// Runs `replay` on each client until the round is over, and gives the number of replays.
async fn replays<F: Future<Output = ()>>(replay: impl Fn() -> F) -> usize {
    let start = Instant::now();
    let client = async |_| {
        let mut count = 0;
        while start.elapsed() < ROUND {
            replay().await;
            count += 1;
        }
        count
    };
    futures::future::join_all((0..CLIENTS).map(client)).await.into_iter().sum()
}

fn pin(pid: u32, core: &str) {
    succeed(std::process::Command::new("taskset").args(["--all-tasks", "--cpu-list", "--pid", core, &pid.to_string()]));
}

/// Replays a second, with the time to turn the last log into Parquet; and the store's bytes for each.
async fn launchtrace_round(batches: &[Batch]) -> (f64, f64) {
    let sandbox = Sandbox::new();
    let collector = Collector::start(&sandbox);
    pin(collector.server.pid(), "0");
    let start = Instant::now();
    let count = replays(async || {
        let mut client = IngestServiceClient::connect(collector.endpoint.clone()).await.unwrap();
        let id = fastrand::u128(..).to_ne_bytes();
        for mut batch in batches.iter().cloned() {
            batch.process.as_mut().unwrap().id = id.into();
            client.send(SendRequest { batch: Some(batch) }).await.unwrap();
        }
    });
    let count = count.await as f64;
    collector.stop();
    let rate = count / start.elapsed().as_secs_f64();
    let usage = text(&succeed(sandbox.command("du").arg("-sb").arg(sandbox.path("store"))).stdout);
    (rate, usage.split_whitespace().next().unwrap().parse::<f64>().unwrap() / count)
}

async fn rotel_round(exports: &[ExportTraceServiceRequest]) -> f64 {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let [grpc, http] = [port, free_port()].map(|port| format!("127.0.0.1:{port}"));
    let mut agent = sandbox.command(rotel::rotel_agent(&sandbox));
    agent.args(["start", "--otlp-grpc-endpoint", &grpc, "--otlp-http-endpoint", &http, "--exporter", "blackhole"]);
    let mut server = Server::spawn(&mut agent, sandbox.path("rotel.log"));
    server.wait_for_port(port);
    pin(server.pid(), "0");
    let start = Instant::now();
    let count = replays(async || {
        let mut client = TraceServiceClient::connect(format!("http://{grpc}")).await.unwrap();
        for export in exports {
            client.export(export.clone()).await.unwrap();
        }
    });
    count.await as f64 / start.elapsed().as_secs_f64()
}

/// `rows` is how many launches and commands there are for each launch.
fn spread(mut rates: Vec<f64>, rows: f64) -> String {
    rates.sort_by(f64::total_cmp);
    let (median, least, most) = (rates[rates.len() / 2], rates[0], rates[rates.len() - 1]);
    format!("{median:9.0} launches/s ({least:.0} to {most:.0}), {:.0} rows/s", median * rows)
}

#[tokio::main]
async fn main() {
    let sandbox = Sandbox::new();
    let (source, launch_loop) = (repository("tests/programs/opencl/launch_loop.c"), sandbox.path("launch_loop"));
    succeed(sandbox.command("cc").arg("-O2").arg(source).args(["-lOpenCL", "-lpthread", "-o"]).arg(&launch_loop));
    // Launches alone; a wait after each launch; and mostly transfers.
    let programs: [&[&str]; 3] = [
        &[launch_loop.to_str().unwrap(), "50000"],
        &["clpeak", "--kernel-latency"],
        &["clblast_test_xaxpy", "-q", "-full_test"],
    ];
    let mut recordings = Vec::new();
    for program in programs {
        recordings.push(record(program).await);
    }
    pin(std::process::id(), "1");
    for (program, (batches, exports)) in programs.iter().zip(recordings) {
        let finals = |batch: &Batch| {
            (0..batch.launch_count()).filter(|row| !batch.outcome(batch.launch_columns(), *row).open).count()
        };
        let launches = batches.iter().map(finals).sum::<usize>() as f64;
        let commands: usize = batches.iter().map(Batch::command_count).sum();
        let rows = 1.0 + commands as f64 / launches;
        let (mut ours, mut theirs, mut bytes) = (Vec::new(), Vec::new(), 0.0);
        for _ in 0..ROUNDS {
            let (rate, size) = launchtrace_round(&batches).await;
            ours.push(rate * launches);
            bytes = size / launches;
            theirs.push(rotel_round(&exports).await * launches);
        }
        println!("{}: {launches} launches and {commands} commands in {} batches", program.join(" "), batches.len());
        println!("  launchtrace, durable  {}, {bytes:.1} bytes on disk a launch", spread(ours, rows));
        println!("  rotel, discarding     {}", spread(theirs, rows));
    }
}
