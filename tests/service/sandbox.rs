//! What a command can reach, and that none outlives its thread or its server.

use crate::support::*;

const KEY: &str = "sk-planted-key";

/// What each command printed, with its exit code.
async fn run_each(project: &Project, commands: &[&str]) -> Vec<String> {
    let model = Model::playing([("solo", vec![calls(commands.iter().map(|command| shell(command)))])]).await;
    Server::start(project.serving(&model).env("OPENAI_API_KEY", KEY)).await.run(goal("g")).await;
    model.results_of("solo")
}

#[tokio::test]
async fn a_command_reads_and_writes_only_its_copy() {
    let project = Project::coder("").file("secret.txt", "the secret");
    let secret = project.path("secret.txt").display().to_string();
    let original = project.path("repo").display().to_string();
    let refused = [
        format!("cat {secret}"),
        format!("cat {original}/a.txt"),
        format!("ln -s {secret} link; cat link; code=$?; rm link; exit $code"),
        format!("ln {secret} hard"),
        format!("echo x > {original}/a.txt"),
        format!("truncate -s 0 {secret}"),
        format!("rm {secret}"),
        "ls ../../../..".to_owned(),
        "touch ../beside".to_owned(),
    ];
    for (told, command) in run_each(&project, &refused.each_ref().map(String::as_str)).await.iter().zip(&refused) {
        assert!(
            !told.ends_with("[exit code 0]") && told.contains("[exit code") && !told.contains("the secret"),
            "{command}: {told}"
        );
    }
    assert_eq!((project.read("secret.txt"), project.read("repo/a.txt")), ("the secret".into(), "one\n".into()));
    assert_eq!(
        run_each(&project, &["echo x > b; echo y > $TMPDIR/c; cat a.txt b $TMPDIR/c"]).await,
        ["one\nx\ny\n\n[exit code 0]"]
    );
}

#[tokio::test]
async fn a_command_sees_no_key() {
    let told = run_each(&Project::coder(""), &["env", "cat /proc/$PPID/environ /proc/self/environ"]).await;
    assert!(told[0].contains("PATH=") && !told.concat().contains(KEY), "{told:?}");
}

#[tokio::test]
async fn a_command_reaches_a_listener_only_if_the_network_is_allowed() {
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = Project::empty();
    let _unix = std::os::unix::net::UnixListener::bind(folder.path("socket")).unwrap();
    let by_tcp = format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}'", tcp.local_addr().unwrap().port());
    let by_unix = format!(
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\")'",
        folder.path("socket").display()
    );

    let told = run_each(&Project::coder(""), &[&by_tcp, &by_unix]).await;
    assert!(told.iter().all(|told| told.contains("not permitted")), "{told:?}");
    tcp.set_nonblocking(true).unwrap();
    assert!(tcp.accept().is_err());

    assert_eq!(run_each(&Project::coder("policy: {network: all}"), &[&by_tcp]).await, ["[exit code 0]"]);
    assert!(tcp.accept().is_ok());
}

#[tokio::test]
async fn no_process_outlives_its_command_or_its_time() {
    let project = Project::coder("limits: {shell_s: 0.2}");
    assert!(run_each(&project, &["echo begun; sleep 600"]).await[0].ends_with("[stopped: it ran out of time]"));

    let told = run_each(&Project::coder(""), &["setsid sleep 600 & echo $!"]).await;
    assert!(!is_running(told[0].lines().next().unwrap()), "{told:?}");
}

#[tokio::test]
async fn no_process_outlives_a_cancel_and_the_work_so_far_is_kept() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "kept"), shell(STRAGGLER)])])]).await;
    let server = project.serve(&model).await;
    let run = server.spawn(checked(&[])).await;
    let pid = project.written_by(&run.id(), "pid").await;
    assert!(is_running(&pid));

    server.cancel(&run.id()).await;
    assert!(!is_running(&pid));
    let log = run.finish().await;
    assert_eq!(log.ended(Outcome::Cancelled).change_state(), ChangeState::Withheld);
    assert!(server.patch(log.id()).await.contains("+kept") && !project.has("repo/b.txt"));
}

#[tokio::test]
async fn no_process_outlives_a_killed_server_and_the_command_is_not_repeated() {
    let project = Project::coder("");
    let turns = vec![
        calls([shell("echo x >> count")]),
        calls([shell(&format!("echo x >> count; {STRAGGLER}"))]),
        calls([read("count")]),
    ];
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    let pid = project.written_by(&id, "pid").await;
    server.crash().await;
    eventually("the straggler dies", || (!is_running(&pid)).then_some(())).await;

    let log = project.serve(&model).await.watch(&id, 0).await.finish().await;
    assert_eq!(log.statuses("solo"), [ToolStatus::Ok, ToolStatus::Unknown, ToolStatus::Ok]);
    assert_eq!(model.results_of("solo")[2], "x\nx\n");
}

#[tokio::test]
async fn with_the_sandbox_off_a_read_only_thread_runs_no_command() {
    let project = Project::coder("").file("outside.txt", "seen");
    let model =
        Model::playing([("solo", vec![calls([shell(&format!("cat {}", project.path("outside.txt").display()))])])])
            .await;
    let server = Server::start(project.serving(&model).arg("--no-sandbox")).await;
    server.run(goal("g")).await;
    assert!(model.results_of("solo")[0].starts_with("seen"));

    let policy = Some(Policy { sandbox: Sandbox::ReadOnly.into(), ..Policy::default() });
    assert_eq!(server.run(SpawnRequest { policy, ..goal("g") }).await.statuses("solo"), [ToolStatus::Denied]);
}

/// A seccomp filter that the server inherits makes Landlock look as it does on an old kernel.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_landlock_commands_are_refused_with_the_name_of_the_switch() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let hidden = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let absent = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter =
        SeccompFilter::new(hidden, SeccompAction::Allow, absent, std::env::consts::ARCH.try_into().unwrap()).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([shell("true"), read("a.txt")])])]).await;
    let mut command = project.serving(&model);
    // SAFETY: it makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
    };
    let server = Server::start(&mut command).await;

    assert_eq!(server.run(goal("g")).await.statuses("solo"), [ToolStatus::Denied, ToolStatus::Ok]);
    assert!(model.results_of("solo")[0].contains("--no-sandbox"));
    assert!(server.client().spawn(checked(&["true"])).await.unwrap_err().message().contains("--no-sandbox"));
}
