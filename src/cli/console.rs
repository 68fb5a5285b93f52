//! The console's address, and opening it.

use std::net::SocketAddr;
use std::process::Stdio;

use tokio::process::Command;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Where a browser on this machine finds the console of a server that listens on `bound`.
pub fn url(bound: SocketAddr, is_tls: bool) -> String {
    let scheme = if is_tls { "https" } else { "http" };
    if bound.ip().is_unspecified() {
        format!("{scheme}://localhost:{}/", bound.port())
    } else {
        format!("{scheme}://{bound}/")
    }
}

/// A failure is only a warning, since the server is of use without a browser.
pub async fn open(url: String) {
    let program = std::env::var_os("BROWSER").filter(|named| !named.is_empty()).unwrap_or_else(|| OPENER.into());
    let mut command = Command::new(&program);
    // In a group of its own, so that Ctrl-C stops the server and not the browser.
    command.arg(&url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let trouble = match command.status().await {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    tracing::warn!("{} did not open the console ({trouble}); open {url} yourself", program.display());
}
