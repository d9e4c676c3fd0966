//! Everything that touches the driver's, CUPTI's or NVTX's pointers.

mod buffers;
mod callbacks;
mod cupti;
mod driver;
mod entry_points;
mod events;
mod interposed;
mod library;
mod nvtx;
mod parameters;
mod redirect;
mod table;
mod values;

pub use buffers::{guest_has_buffers, route_activities_to_guest};
pub use callbacks::{attach, follows};
pub use cupti::cupti;
pub use driver::{GraphNode, driver};
pub use entry_points::is_intercepting;
pub use events::EventState;
pub use values::Values;
