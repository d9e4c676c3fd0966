//! Health checks, and the pipeline's own counters.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::SpanReport;

#[derive(Default)]
pub struct Counters {
    pub cannot_write: AtomicBool,
    pub batches: AtomicU64,
    pub batches_refused: AtomicU64,
    pub spans_sent: AtomicU64,
    pub spans_withheld: AtomicU64,
    pub spans_refused: AtomicU64,
}

impl Counters {
    pub fn span_report(&self, is_behind: bool) -> SpanReport {
        let [sent, withheld, refused] =
            [&self.spans_sent, &self.spans_withheld, &self.spans_refused].map(|n| n.load(Relaxed));
        SpanReport { sent, withheld, refused, is_behind }
    }
}

pub async fn serve(listener: TcpListener, counters: Arc<Counters>) {
    let routes = axum::Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(counters);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}

async fn readiness(State(counters): State<Arc<Counters>>) -> (StatusCode, &'static str) {
    match counters.cannot_write.load(Relaxed) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "the last write to the store failed\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State(counters): State<Arc<Counters>>) -> String {
    let totals = [
        ("batches_acknowledged", "Batches that are on disk.", &counters.batches),
        ("batches_refused", "Batches that broke the protocol.", &counters.batches_refused),
        ("spans_sent", "Spans that the OTLP back end accepted.", &counters.spans_sent),
        ("spans_withheld", "Spans left out by the limits per trace and per second.", &counters.spans_withheld),
        ("spans_refused", "Spans that the OTLP back end refused for good.", &counters.spans_refused),
    ];
    let family = |(name, help, total): (&str, &str, &AtomicU64)| {
        let name = format!("launchtrace_{name}_total");
        format!("# HELP {name} {help}\n# TYPE {name} counter\n{name} {}\n", total.load(Relaxed))
    };
    totals.map(family).concat()
}
