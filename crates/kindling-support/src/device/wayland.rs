//! Keeping Mesa from looking for a display on a machine that has none.

use std::env;
use std::path::Path;
use std::sync::Once;

/// Mesa's Vulkan layer for device selection asks the Wayland compositor which GPU it uses. Outside
/// a login session, as in a container, libwayland answers each time by printing "error:
/// XDG_RUNTIME_DIR is invalid or not set". This turns the layer off where it could only fail so.
///
/// The first call may set a variable, so make it before the program starts any thread.
pub fn skip_probe_without_session() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let is_set = |name| env::var_os(name).is_some();
        let is_path = |name| env::var_os(name).is_some_and(|path| Path::new(&path).is_absolute());
        let may_have_compositor = ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"]
            .into_iter()
            .any(is_path);
        let asks_for_a_gpu = ["MESA_VK_DEVICE_SELECT", "DRI_PRIME"]
            .into_iter()
            .any(is_set);
        if cfg!(target_os = "linux") && !may_have_compositor && !asks_for_a_gpu {
            // SAFETY: the caller has started no thread.
            unsafe { env::set_var("NODEVICE_SELECT", "1") };
        }
    });
}
