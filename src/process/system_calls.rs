//! What the sandbox and the watchdog both ask of the kernel.

use std::io;

pub const CHILDREN: &std::ffi::CStr = c"/proc/thread-self/children";

pub fn checked(result: i64) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}
