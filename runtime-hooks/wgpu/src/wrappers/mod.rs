//! wgpu's custom back end, implemented over its native one.
//!
//! Only what the trace needs to watch is wrapped, along with whatever takes such a value as an
//! argument. Views, samplers, layouts, shaders, query sets, render pipelines and acceleration
//! structures reach the program as wgpu made them.

mod bind_group;
mod compute_pass;
mod device;
mod drawing;
mod encoder;
mod instance;
mod memory;
mod queue;

pub(crate) use instance::Instance;

/// Implements methods by calling those of `self.real`. `=> function` unwraps an argument first.
macro_rules! forward {
    ($(fn $name:ident(&self $(, $argument:ident: $type:ty $(=> $unwrap:expr)?)*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self $(, $argument: $type)*) $(-> $result)? {
            self.real.$name($($($unwrap)?($argument)),*)
        }
    )*};
    ($(fn $name:ident(&mut self $(, $argument:ident: $type:ty $(=> $unwrap:expr)?)*);)*) => {$(
        fn $name(&mut self $(, $argument: $type)*) {
            self.real.$name($($($unwrap)?($argument)),*)
        }
    )*};
}
use forward;

/// Makes wrappers print as the values that they wrap.
macro_rules! debug_as_real {
    ($($wrapper:ty),*) => {$(
        impl std::fmt::Debug for $wrapper {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.real.fmt(formatter)
            }
        }
    )*};
}
use debug_as_real;
