//! On whose behalf the calling thread is working.

use launchtrace_recorder::{self as recorder, Scope, TraceContext};
use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The thread's scope inside its current span, or `None` if OpenTelemetry knows of no span.
pub(super) fn current() -> Option<Scope> {
    // The second finds the nearest exported span when the innermost one is filtered out, and
    // spans that were made without `tracing`.
    let context = trace_context(&tracing::Span::current().context()).or_else(|| Context::map_current(trace_context))?;
    Some(recorder::scope().with_context(context))
}

fn trace_context(context: &Context) -> Option<TraceContext> {
    let span = context.span();
    let span = span.span_context();
    span.is_valid().then(|| TraceContext {
        trace_id: span.trace_id().to_bytes(),
        span_id: span.span_id().to_bytes(),
        flags: span.trace_flags().to_u8().into(),
    })
}
