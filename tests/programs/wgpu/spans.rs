//! Launches inside `tracing` spans. Prints `NAME TRACE_ID SPAN_ID` for each span.

use opentelemetry::trace::{TraceContextExt, TracerProvider};
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::gpu::{Counter, Gpu};

fn print_ids(name: &str, span: &Span) {
    let context = span.context();
    let ids = context.span().span_context().clone();
    println!("{name} {} {}", ids.trace_id(), ids.span_id());
}

pub fn launch_inside_spans() {
    let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder().build();
    tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(provider.tracer("test"))).init();
    let gpu = Gpu::new(wgpu::Features::empty());
    let counter = Counter::new(&gpu);
    let (request, flush) = (info_span!("request"), info_span!("flush"));

    let in_request = request.in_scope(|| counter.encode(&gpu, [1]));
    let in_none = counter.encode(&gpu, [2]);
    flush.in_scope(|| gpu.queue.submit([in_request, in_none]));
    gpu.queue.submit([counter.encode(&gpu, [3])]);

    assert_eq!(gpu.read(&counter.total), [12]);
    print_ids("request", &request);
    print_ids("flush", &flush);
}
