//! A real terminal: a tmux server of the test's own, with one window.

use std::path::PathBuf;

use super::{Project, binary, isolated, output, soon};

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    /// Runs the binary in the folder `repo`, with the project's folder as its home. The window stays after it exits.
    pub async fn start(project: &Project, columns: u16, args: &[&str]) -> Self {
        let terminal = Self { socket: project.path(&format!("tmux-{}", fastrand::u32(..))) };
        let mut tmux = isolated("tmux");
        tmux.env("HOME", project.path("")).env("LANG", "C.UTF-8").current_dir(project.path("repo"));
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&terminal.socket);
        tmux.args(["set", "-s", "escape-time", "0", ";", "new-session", "-d", "-x", &columns.to_string(), "-y", "50"]);
        let script =
            r#"sh -c 'echo $$ > ../pid; exec "$@"' sh "$@"; echo "exit $? $(stty -a | grep -o ' icanon')"; sleep 600"#;
        let started = output(tmux.args(["sh", "-c", script, "sh"]).arg(binary()).args(args)).await;
        assert_eq!(started.code, 0, "{started}");
        terminal
    }

    async fn tmux(&self, args: &[&str]) -> String {
        output(isolated("tmux").arg("-u").arg("-S").arg(&self.socket).args(args)).await.out
    }

    /// All that has been shown, with what has scrolled away. Rows that the terminal had to wrap are joined.
    pub async fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]).await.trim_end().to_owned()
    }

    pub async fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]).await;
    }

    pub async fn type_text(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]).await;
    }

    pub async fn enter(&self, line: &str) {
        self.type_text(line).await;
        self.press("Enter").await;
    }

    /// Waits until `text` is shown for the `count`th time, and returns the screen.
    pub async fn until_times(&self, count: usize, text: &str) -> String {
        let mut shown = String::new();
        let watch = async {
            loop {
                let screen = self.screen().await;
                if screen.matches(text).count() >= count {
                    return screen;
                }
                if screen != shown {
                    println!("waiting for `{text}` in:\n{screen}");
                    shown = screen;
                }
                tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            }
        };
        soon(text, watch).await
    }

    pub async fn until(&self, text: &str) -> String {
        self.until_times(1, text).await
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = std::process::Command::new("tmux").arg("-S").arg(&self.socket).arg("kill-server").output();
    }
}
