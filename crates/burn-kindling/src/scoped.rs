//! Thread-local values that hold for the length of a call.

use std::cell::RefCell;
use std::mem;
use std::thread::LocalKey;

/// Runs `work` with `value` in `key`, and also returns what has become of that value. The outer one
/// is put back even if `work` panics.
pub(crate) fn scoped<V: Default, T>(
    key: &'static LocalKey<RefCell<V>>,
    value: V,
    work: impl FnOnce() -> T,
) -> (T, V) {
    struct Restore<V: Default + 'static>(&'static LocalKey<RefCell<V>>, V);

    impl<V: Default> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(mem::take(&mut self.1));
        }
    }

    let _outer = Restore(key, key.replace(value));
    (work(), key.take())
}
