//! The CUDA hook. Each layer uses only those below it:
//!
//! | Layer | Job |
//! | --- | --- |
//! | [`start`] | Chooses a mechanism |
//! | [`cupti`], [`intercept`] | The two mechanisms: each sees the program's calls, and learns how their work ended |
//! | [`nccl`] | Learns which collectives a launch carries out |
//! | [`translation`] | Records a call, whichever mechanism saw it |
//! | [`progress`] | Follows how far each stream has come, to tell which work faulted or never ends |
//! | [`calls`] | Which driver functions are followed, and how their parameters are read |
//! | [`driver`] | The hook's own questions to the driver |

mod calls;
mod core_dumps;
mod cupti;
mod driver;
mod intercept;
mod nccl;
mod object;
mod progress;
mod redirect;
mod start;
mod translation;

pub use start::on_load;
