//! How the loader's and the program's calls arrive, and how they are passed on.
//!
//! [`layer`] has the loader's entry points, and [`devices`] opens a device. The hooks are in
//! [`objects`], [`bindings`], [`commands`], [`transfers`] and [`queues`]; a function that is in
//! none of them goes straight to the next layer. The layer's own calls go through [`driver`].
#![allow(unsafe_code)]

#[macro_use]
mod declare;

mod bindings;
mod commands;
mod devices;
mod driver;
mod external;
mod layer;
mod objects;
mod pointers;
mod queues;
mod registry;
mod transfers;

pub use driver::{Cell, Driver, Page};
pub use external::External;

/// Each table names its own index here.
const HOOKS: [&[declare::Hook]; 5] =
    [objects::HOOKS, bindings::HOOKS, commands::HOOKS, transfers::HOOKS, queues::HOOKS];
