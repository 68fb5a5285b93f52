//! Each cap that `tenter doctor` reports as available holds, and one that is not is never passed over in silence.

use std::os::unix::fs::MetadataExt;

use tokio::process::Command;

use crate::support::*;

const NOBODY: u32 = 65534;
const CAPS: &str = "limits: {command_processes: 30, command_memory_bytes: 200000000, command_disk_bytes: 5000000}";

/// The caps are kept in other ways for root, so tests that run as root try an ordinary user too.
fn users() -> Vec<Option<u32>> {
    [None].into_iter().chain(rustix::process::geteuid().is_root().then_some(Some(NOBODY))).collect()
}

fn command_of(project: &Project, user: Option<u32>, level: Level, args: &[&str]) -> Command {
    let mut command = project.command(args);
    if let Some(user) = user {
        // The build folder may lie where that user cannot go.
        if !project.has("tenter") && std::fs::hard_link(binary(), project.path("tenter")).is_err() {
            std::fs::copy(binary(), project.path("tenter")).unwrap();
        }
        let folders = project.entries_in("").into_iter().chain([project.path("")]);
        for folder in folders.filter(|path| path.is_dir() && path.metadata().unwrap().uid() != user) {
            std::os::unix::fs::chown(folder, Some(user), Some(user)).unwrap();
        }
        command = isolated(project.path("tenter"));
        command.current_dir(project.path("")).args(args).uid(user).gid(user).env("PATH", "/usr/bin:/bin");
    }
    level.of(&mut command);
    command
}

#[tokio::test]
async fn each_cap_that_the_doctor_reports_holds() {
    for (user, level) in users().into_iter().flat_map(|user| SANDBOXES.map(|level| (user, level))) {
        let project = Project::coder(CAPS);
        let report = output(&mut command_of(&project, user, level, &["doctor", "."])).await;
        let named = if level == Level::Namespaces { "level: namespaces" } else { "level: Landlock" };
        assert!(
            report.out.contains(named) && report.out.contains("a command runs, and its git sees 1 commit"),
            "{report}"
        );

        let turn = calls([
            shell("for i in $(seq 100); do sleep 9 & done; echo all began"),
            shell("dd if=/dev/zero of=/dev/null bs=400M count=1 && echo it fitted"),
            shell("head -c 9000000 /dev/zero > $TMPDIR/big; sleep 600"),
            shell("sleep 0.5; rm $TMPDIR/big; sleep 9 & dd if=/dev/zero of=/dev/null bs=20M count=1"),
        ]);
        let model = Model::playing([("solo", vec![turn])]).await;
        let done = output(&mut command_of(&project, user, level, &["run", ".", "g", "--llm-url", &model.url])).await;
        let told = model.results_of("solo");
        let at = format!("{user:?} {level:?}: {told:#?}\n{done}");
        if report.out.contains("limits.command_processes is available") {
            assert!(!told[0].contains("all began") && told[0].to_lowercase().contains("fork"), "{at}");
        } else {
            assert!(done.err.contains("limits.command_processes is not kept") && report.code == 1, "{at}");
        }
        assert!(
            report.out.contains("limits.command_memory_bytes is available") && !told[1].contains("it fitted"),
            "{at}"
        );
        assert!(report.out.contains("limits.command_disk_bytes is available"), "{report}");
        assert!(told[2].contains("limits.command_disk_bytes") && succeeded(&told[3]), "{at}");
    }
}
