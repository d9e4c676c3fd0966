//! The CUDA hook. By default the driver injects it, and CUPTI calls it.
//!
//! [`ffi`] turns each driver call into one of [`calls`], and [`dispatch`] hands it to its
//! translator: [`launches`], [`graphs`], [`commands`] or [`memory`], helped by [`functions`] and
//! [`streams`]. Device times come later as [`activity`] records, which [`timings`] joins to their
//! work. [`session`] starts and flushes CUPTI, and [`guest`] shares it with the program's profiler.
//! [`intercept`] is the other mode, which does without CUPTI.

mod activity;
mod calls;
mod commands;
mod dispatch;
mod ffi;
mod functions;
mod graphs;
mod guest;
mod intercept;
mod launches;
mod memory;
mod names;
mod ranges;
mod search;
mod session;
mod streams;
mod timings;

use std::sync::atomic::AtomicU64;

use launchtrace_recorder::ProcessLocal;

/// All that the hook knows of this process.
#[derive(Default)]
struct State {
    session: session::Session,
    guest: guest::Guest,
    functions: functions::Functions,
    streams: streams::Streams,
    memory: memory::Memory,
    graphs: graphs::Graphs,
    timings: timings::Timings,
    /// Rises whenever a handle may have changed its meaning, which empties the threads' caches.
    generation: AtomicU64,
}

#[inline]
fn state() -> &'static State {
    static STATE: ProcessLocal<State> = ProcessLocal::new();
    STATE.get()
}

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
