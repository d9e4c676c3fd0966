//! The default mechanism: the driver injects the hook, and CUPTI calls it.
//!
//! [`callbacks`] passes the calls that are [`followed`] to the translation. Device times come later
//! in [`buffers`] of [`activity`] records, which [`timings`] joins to their work, and [`nodes`] to a
//! graph's kernels. [`session`] flushes those records, and has the [`switches`] turn them on and off
//! in [`bursts`], behind a [`gate`]. The program's own profiler is redirected to [`interposed`] and
//! [`interposed_v2`], and [`guest`] decides what it gets. On request, [`counters`] adds what
//! [`pm_sampling`] saw during each kernel. [`leak`] stops the one that the [`leaking_builds`] of CUPTI have.

mod activity;
mod buffers;
mod bursts;
mod callbacks;
mod counters;
mod followed;
mod gate;
mod guest;
mod interposed;
mod interposed_v2;
mod leak;
mod leaking_builds;
mod library;
mod nodes;
mod pm_sampling;
mod search;
mod session;
mod switches;
mod timings;

pub use callbacks::attach;
