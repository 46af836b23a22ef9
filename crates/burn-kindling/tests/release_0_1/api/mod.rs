//! Every public path of release 0.1 that its docs showed. Compiling is the test.

// A signature is clearest written out.
#![expect(clippy::type_complexity)]

/// Each function or constant exists, with this type.
macro_rules! items {
    ($($item:expr => $type:ty;)*) => { $(const _: $type = $item;)* };
}

/// Each struct has at least these public fields.
macro_rules! fields {
    ($($struct:ty { $($field:ident: $type:ty),* $(,)? })*) => {
        $(const _: fn($struct) = |value| { $(let _: &$type = &value.$field;)* };)*
    };
}

/// Each struct has these fields and no others, since a user may write it as a literal.
macro_rules! literals {
    ($($struct:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(const _: fn($($type),*) = |$($field),*| { let _ = $struct { $($field),* }; };)*
    };
}

/// Each type implements the traits in brackets, and can go between threads.
macro_rules! implements {
    ($([$($bounds:tt)*] $($type:ty),*;)*) => {
        $(const _: () = {
            const fn check<T: $($bounds)* + Send + Sync>() {}
            $(check::<$type>();)*
        };)*
    };
}

mod enums;
mod kernels;
mod layers;
mod ops;

trait Saved: serde::Serialize + serde::de::DeserializeOwned {}

impl<T: serde::Serialize + serde::de::DeserializeOwned> Saved for T {}
