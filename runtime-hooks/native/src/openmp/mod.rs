//! OpenMP offload, as an OMPT tool.
//!
//! The runtime tells no kernel's name, thread count or device time. So a target region is named by
//! its place in the program, and is a range that holds its transfers and its launch.

mod ffi;
mod trace;
