//! The macros that turn a line of [`functions`](super::functions) into code.

/// A function's place in a [`Driver`](super::Driver).
pub struct Listed {
    pub name: &'static str,
    pub slot: usize,
}

/// A function that has a handler.
pub struct Hooked {
    pub name: &'static str,
    pub slot: usize,
    /// The address of the C function that handles calls and passes them on by the given route.
    pub entry_point: fn(usize) -> usize,
}

/// A struct of the function's arguments, which can call the driver with them.
macro_rules! function {
    ($slot:expr, $name:ident($($field:ident: $type:ty),*) -> $result:ty) => {
        #[derive(Clone, Copy)]
        pub struct $name { $(pub $field: $type),* }

        impl Function for $name {
            type Result = $result;
            const NAME: &'static str = stringify!($name);
            const SLOT: usize = $slot;

            #[inline]
            fn invoke(self, driver: &Driver) -> $result {
                type Pointer = Option<unsafe extern "C" fn($($type),*) -> $result>;
                // SAFETY: the slot holds 0 or the function of this name, which has this signature.
                match unsafe { std::mem::transmute::<usize, Pointer>(driver.function(Self::SLOT)) } {
                    // SAFETY: the arguments are the program's own, or places that outlive the call.
                    Some(function) => unsafe { function($(self.$field),*) },
                    None => Outcome::UNAVAILABLE,
                }
            }
        }
    };
}

/// The function's [`Hooked`], with an entry point for each route.
macro_rules! hooked {
    ($name:ident($($field:ident: $type:ty),*) -> $result:ty => $handler:expr) => {{
        // One copy of the handler serves every route.
        #[inline(never)]
        fn handle(driver: &'static Driver, arguments: $name) -> $result {
            Call::handle(driver, arguments, $handler)
        }
        extern "C" fn by<const ROUTE: usize>($($field: $type),*) -> $result {
            handle(&ROUTED[ROUTE], $name { $($field),* })
        }
        const ENTRY_POINTS: [extern "C" fn($($type),*) -> $result; ROUTES] =
            [by::<0>, by::<1>, by::<2>, by::<3>, by::<4>, by::<5>, by::<6>, by::<7>];
        Hooked { name: $name::NAME, slot: $name::SLOT, entry_point: |route| ENTRY_POINTS[route] as usize }
    }};
}

macro_rules! core_slot {
    ($name:ident) => {
        std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>()
    };
}

macro_rules! functions {
    (
        asked { $($asked:ident $asked_fields:tt -> $asked_result:ty;)* }
        hooked { $($name:ident($($field:ident: $type:ty),*) -> $result:ty => $handler:expr;)* }
        extensions { $($extension:ident $extension_fields:tt -> $extension_result:ty => $extension_handler:expr;)* }
    ) => {
        $(function!(core_slot!($asked), $asked $asked_fields -> $asked_result);)*
        $(function!(core_slot!($name), $name($($field: $type),*) -> $result);)*
        $(function!(CORE_SLOTS + Extension::$extension as usize, $extension $extension_fields -> $extension_result);)*

        enum Extension { $($extension,)* Count }

        pub const EXTENSION_SLOTS: usize = Extension::Count as usize;

        /// Every core function that the hook calls or handles.
        pub static LISTED: &[Listed] = &[
            $(Listed { name: $asked::NAME, slot: $asked::SLOT },)*
            $(Listed { name: $name::NAME, slot: $name::SLOT },)*
        ];
        pub static HOOKED: &[Hooked] = &[$(hooked!($name($($field: $type),*) -> $result => $handler)),*];
        pub static EXTENSIONS: &[Hooked] =
            &[$(hooked!($extension $extension_fields -> $extension_result => $extension_handler)),*];

        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name($($field: $type),*) -> $result {
                preload::enter($name { $($field),* }, $handler)
            }
        )*
    };
}

/// Implements [`Enqueue`](super::Enqueue), for functions that return their error code and for
/// those that return a mapped address instead.
macro_rules! enqueues {
    (returning_codes { $($name:ident)* } returning_addresses { $($map:ident)* }) => {
        $(enqueues!($name, |call, event| call.forward_as(Self { event, ..**call }));)*
        $(enqueues!($map, |call, event| {
            let mut own_code = opencl_sys::CL_SUCCESS;
            let error = if call.error.is_null() { Out::to(&mut own_code) } else { call.error };
            call.forward_as(Self { event, error, ..**call });
            error.written().read().unwrap_or(own_code)
        });)*
    };
    ($name:ident, |$call:ident, $event:ident| $forward:expr) => {
        impl Enqueue for $name {
            fn queue(&self) -> Handle {
                self.queue
            }

            fn wait_list(&self) -> &[Handle] {
                self.waits.slice(self.wait_count as usize).unwrap_or_default()
            }

            fn event(&self) -> Out<Handle> {
                self.event
            }

            #[inline]
            fn forward_with_event($call: &mut Call<Self>, $event: Out<Handle>) -> i32 {
                $forward
            }
        }
    };
}
