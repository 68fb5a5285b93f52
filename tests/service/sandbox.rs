//! What a command can reach, and that none outlives its thread or its server.

use crate::support::*;

const KEY: &str = "sk-planted-key";

fn connect_to_unix(path: &std::path::Path) -> String {
    format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\")'", path.display())
}

#[tokio::test]
async fn a_command_reaches_none_of_the_users_files() {
    for level in SANDBOXES {
        let project = Project::coder("").file("secret.txt", "the secret").file("repo/.env", "the secret");
        project.write("repo/.gitignore", ".env\n");
        let secret = project.path("secret.txt").display().to_string();
        let original = project.path("repo").display().to_string();
        let refused = [
            format!("cat {secret}"),
            format!("cat {original}/.env"),
            format!("cat {}", project.path(".tenter/tenter.db").display()),
            format!("ln -s {secret} link; cat link; code=$?; rm link; exit $code"),
            format!("ln {secret} hard"),
            format!("truncate -c -s 0 {secret} && test -e {secret}"),
            format!("rm {secret}"),
            format!("cat /proc/1/root{secret}"),
            "touch /usr/x".to_owned(),
        ];
        let mut commands = Vec::from(refused.each_ref().map(String::as_str));
        let overwrite = format!("echo x > {original}/a.txt; touch ../beside; echo one > a.txt");
        commands.extend([&*overwrite, "echo y > $TMPDIR/c; echo z > ~/d", "cat a.txt $TMPDIR/c ~/d"]);
        let told = run_each(&project, level, &commands).await;
        for (told, command) in told.iter().zip(&refused) {
            assert!(
                !succeeded(told) && told.contains("[exit code") && !told.contains("the secret"),
                "{command}: {told}"
            );
        }
        assert_eq!(told.last().unwrap(), "one\ny\nz\n\n[exit code 0]");
        assert_eq!([project.read("secret.txt"), project.read("repo/a.txt")], ["the secret", "one\n"]);
        assert!(!project.has("beside"));
    }
}

#[tokio::test]
async fn a_command_sees_no_key_and_not_the_servers_command_line() {
    for level in SANDBOXES {
        let look = calls([shell("env"), shell("cat /proc/1/environ /proc/*/environ /proc/1/cmdline /proc/*/cmdline")]);
        let (told, _) =
            play_turn(&Project::coder(""), look, |server| level.of(server).env("OPENAI_API_KEY", KEY)).await;
        assert!(
            told[0].contains("PATH=") && !told.concat().contains(KEY) && !told[1].contains("--llm-url"),
            "{told:?}"
        );
    }
}

#[tokio::test]
async fn a_command_reaches_no_socket_of_the_host_unless_the_whole_network_is_allowed() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};
    for (level, policy) in
        SANDBOXES.into_iter().flat_map(|level| [(level, "{}"), (level, "{network: all, hosts: [a.test]}")])
    {
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let by_tcp = format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}'", tcp.local_addr().unwrap().port());
        let name = format!("tenter-test-{}", tcp.local_addr().unwrap().port());
        let nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        // One lies where no command looks, one in a dependency folder, and one in a folder that is shared as it is.
        for (place, share) in
            [("socket", ""), ("repo/node_modules/socket", "node_modules"), ("repo/data/socket", "data")]
        {
            let header = format!("workspaces: {{repo: {{path: repo, share: [{share}]}}}}\npolicy: {policy}");
            let project =
                Project::new(&header).agent("solo", ALL_TOOLS).file("repo/node_modules/a", "").file("repo/data/a", "");
            let unix = UnixListener::bind(project.path(place)).unwrap();
            let by_name = connect_to_unix(format!("\\0{name}").as_ref());
            let told = run_each(&project, level, &[&by_tcp, &connect_to_unix(&project.path(place)), &by_name]).await;
            assert!(told.iter().all(|told| told.ends_with("[exit code 1]")), "{level:?} {place}: {told:?}");
            for listener in [&unix, &nameless] {
                assert!(listener.set_nonblocking(true).and_then(|()| listener.accept()).is_err());
            }
        }
        assert!(tcp.set_nonblocking(true).and_then(|()| tcp.accept()).is_err());

        assert_eq!(run_each(&Project::coder("policy: {network: all}"), level, &[&by_tcp]).await, ["[exit code 0]"]);
        assert!(tcp.accept().is_ok());
    }
}

#[tokio::test]
async fn a_command_writes_to_no_pipe_in_a_shared_folder_and_cannot_move_its_copy_away() {
    use rustix::fs::{FileType, Mode, OFlags};
    for level in SANDBOXES {
        let project = Project::coder("").file("repo/data/a", "").file("outside/a", "");
        let outside = project.path("outside").display().to_string();
        project.set_header(&format!("workspaces: {{repo: {{path: repo, share: [data, {outside}]}}}}"));
        let _readers = ["repo/data/pipe", "outside/pipe"].map(|pipe| {
            rustix::fs::mknodat(rustix::fs::CWD, project.path(pipe), FileType::Fifo, Mode::RWXU, 0).unwrap();
            rustix::fs::open(project.path(pipe), OFlags::RDWR, Mode::empty()).unwrap()
        });
        let told = run_each(
            &project,
            level,
            &["cat data/a && echo x > data/pipe", &format!("cat {outside}/a && echo x > {outside}/pipe")],
        )
        .await;
        assert!(told.iter().all(|told| told.contains("pipe: Permission denied")), "{told:?}");

        let moves =
            run_each(&Project::coder(""), level, &["mv $(dirname $PWD) $TMPDIR/moved 2>/dev/null", "cat a.txt"]).await;
        assert!(!succeeded(&moves[0]) && succeeded(&moves[1]), "{moves:?}");
    }
}

#[tokio::test]
async fn with_the_whole_network_a_command_reaches_a_socket_that_is_shared() {
    let folder = Project::empty();
    let _unix = std::os::unix::net::UnixListener::bind(folder.path("socket")).unwrap();
    let header =
        format!("workspaces: {{repo: {{path: repo, share: [{:?}]}}}}\npolicy: {{network: all}}", folder.path(""));
    let project = Project::new(&header).agent("solo", ALL_TOOLS).file("repo/a.txt", "");
    assert_eq!(
        run_each(&project, Level::Namespaces, &[&connect_to_unix(&folder.path("socket"))]).await,
        ["[exit code 0]"]
    );
}

#[tokio::test]
async fn in_namespaces_a_command_has_the_workspaces_path_a_loopback_shared_memory_and_terminals() {
    let project = Project::coder("");
    let programs = [
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
        "import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]; m.Manager().dict()",
        "import os; os.openpty(); open('/proc/self/status').read()",
    ];
    let commands = programs.map(|program| format!("python3 -c \"{program}\""));
    let told =
        run_each(&project, Level::Namespaces, &[&commands[0], &commands[1], &commands[2], "pwd > /dev/stdout"]).await;
    assert_eq!(told[..3], ["[exit code 0]"; 3]);
    assert!(told[3].starts_with(&format!("{}\n", project.path("repo").display())), "{told:?}");
}

#[tokio::test]
async fn without_namespaces_the_operator_and_the_model_are_told_what_is_lost() {
    let project = Project::coder("").file("repo/.gitignore", "node_modules\n").file("repo/node_modules/a", "");
    let model = Model::playing([("solo", vec![calls([shell("cat node_modules/a")])])]).await;
    let done = output(Level::Landlock.of(&mut project.command(&["run", ".", "g", "--llm-url", &model.url]))).await;
    assert!(
        done.err.contains("warning: the sandbox has no namespaces here") && done.err.contains("policy.hosts"),
        "{done}"
    );
    assert!(model.results_of("solo")[0].contains("`node_modules` only if workspaces.repo.share lists it"));
    assert!(model.asked()[0].body["tools"].to_string().contains("no network, not even localhost"));
}

#[tokio::test]
async fn no_process_outlives_its_command_or_its_time() {
    for level in LEVELS {
        let project = Project::coder("limits: {shell_s: 0.2}");
        assert!(
            run_each(&project, level, &["echo begun; sleep 600"]).await[0].ends_with("[stopped: it ran out of time]")
        );

        let leave = format!("({STRAGGLER}) & until cat mark 2>/dev/null; do sleep 0.01; done");
        let told = run_each(&Project::coder(""), level, &[&leave]).await;
        assert!(told[0].starts_with("straggler") && !is_marked_running(told[0].lines().next().unwrap()), "{told:?}");
    }
}

#[tokio::test]
async fn no_process_outlives_a_cancel_and_the_work_so_far_is_kept() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "kept"), shell(STRAGGLER)])])]).await;
    let server = project.serve(&model).await;
    let run = server.spawn(checked(&[])).await;
    let mark = project.written_by(&run.id(), "mark").await;
    assert!(is_marked_running(&mark));

    server.cancel(&run.id()).await;
    assert!(!is_marked_running(&mark));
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
    let mark = project.written_by(&id, "mark").await;
    server.crash().await;
    eventually("the straggler dies", || (!is_marked_running(&mark)).then_some(())).await;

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

#[tokio::test]
async fn without_landlock_commands_are_refused_with_the_name_of_the_switch() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([shell("true"), read("a.txt")])])]).await;
    let server =
        Server::start(refusing(&mut project.serving(&model), libc::SYS_landlock_create_ruleset, libc::ENOSYS)).await;

    assert_eq!(server.run(goal("g")).await.statuses("solo"), [ToolStatus::Denied, ToolStatus::Ok]);
    assert!(model.results_of("solo")[0].contains("--no-sandbox"));
    assert!(server.client().spawn(checked(&["true"])).await.unwrap_err().message().contains("--no-sandbox"));
}
