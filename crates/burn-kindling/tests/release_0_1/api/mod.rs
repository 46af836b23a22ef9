//! Every public path that the docs of releases 0.1.0 and 0.1.1 showed. Compiling is the test.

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

/// Each config has a field and a parameter of `new` for each setting in parentheses, and a field
/// and a builder for each setting in braces.
macro_rules! configs {
    ($($config:ident($($required:ident: $required_type:ty),*) {
        $($builder:ident($optional:ident: $type:ty)),* $(,)?
    })*) => {$(
        fields! { $config { $($required: $required_type,)* $($optional: $type,)* } }
        items! {
            $config::new => fn($($required_type),*) -> $config;
            $($config::$builder => fn($config, $type) -> $config;)*
        }
        implements! { [Clone + Config + Debug + Display] $config; }
    )*};
}

/// Each enum can be made in these ways.
macro_rules! variants {
    ($($enum:ty {
        $($variant:ident $(($inner:ty))? $({ $($field:ident: $type:ty),* })?),* $(,)?
    })*) => {
        $(const _: () = {
            type Enum = $enum;
            $(let _ = || Enum::$variant $((any::<$inner>()))? $({ $($field: any::<$type>()),* })?;)*
        };)*
    };
}

mod added_in_0_1_1;
mod enums;
mod kernels;
mod layers;
mod ops;

fn any<T>() -> T {
    unreachable!("the closures that call this are only compiled")
}

trait Saved: serde::Serialize + serde::de::DeserializeOwned {}

impl<T: serde::Serialize + serde::de::DeserializeOwned> Saved for T {}
