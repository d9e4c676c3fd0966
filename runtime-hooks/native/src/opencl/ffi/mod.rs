//! The boundary with C: all of the hook's `unsafe` code.
//!
//! A call arrives through [`layer`], [`preload`] or [`extensions`], becomes a [`Call`] for its
//! handler, and goes on to a [`Driver`]. Handlers are safe code on one condition: every
//! [`Handle`] and pointer they use is one that the program or the driver gave, used as the
//! OpenCL specification says the driver itself will use it.
#![allow(unsafe_code)]

mod call;
#[macro_use]
mod declare;
mod driver;
mod extensions;
pub mod functions;
mod layer;
mod pointers;
mod preload;

pub use call::{Call, Enqueue, Function};
pub use driver::{Driver, Query, SLOTS};
pub use pointers::{Answer, Handle, In, Out};
