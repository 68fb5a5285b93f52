//! Workspaces, tool calls, and looking at what came of them.

use std::path::PathBuf;

use tonic::Status;

use super::*;

pub const WORKSPACE: &str = "workspaces: {repo: {path: repo}}";
pub const ALL_TOOLS: &str = "kind: llm\nuse: ['*']";

pub fn write(path: &str, content: &str) -> (&'static str, Json) {
    ("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> (&'static str, Json) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

pub fn read(path: &str) -> (&'static str, Json) {
    ("read_file", json!({"path": path}))
}

pub fn shell(command: &str) -> (&'static str, Json) {
    ("shell", json!({"command": command}))
}

pub fn accept(path: &str) -> (&'static str, Json) {
    ("accept", json!({"path": path}))
}

pub fn verdict(verdict: &str) -> Answer {
    text(json!({"verdict": verdict, "reasons": format!("reasons to {verdict}")}))
}

pub fn checked(commands: &[&str]) -> SpawnRequest {
    let checks = commands.iter().map(|command| Check { command: (*command).into(), ..Check::default() }).collect();
    let assignment = Assignment { goal: "the goal".into(), checks, ..Assignment::default() };
    SpawnRequest { assignment: Some(assignment), auto_accept: true, ..SpawnRequest::default() }
}

pub fn with_roots(mut request: SpawnRequest, roots: &[&str]) -> SpawnRequest {
    let names = roots.iter().map(|root| (*root).into()).collect();
    request.assignment.as_mut().unwrap().workspace_roots = Some(Names { names });
    request
}

pub fn read_only() -> Policy {
    Policy { sandbox: Sandbox::ReadOnly.into(), ..Policy::default() }
}

/// Starts a process that leaves its session and its parent, writes a mark of its own to the file `mark`, and then waits
/// itself. An id would not do, since a command's are not the host's.
pub const STRAGGLER: &str =
    "mark=straggler-$(date +%s%N); (setsid sh -c \"echo $mark > new; mv new mark; sleep 600; :\" &); sleep 600";

/// Whether a process has this in its command line.
pub fn is_marked_running(mark: &str) -> bool {
    let mut lines =
        std::fs::read_dir("/proc").unwrap().flatten().flat_map(|process| std::fs::read(process.path().join("cmdline")));
    lines.any(|line| String::from_utf8_lossy(&line).contains(mark.trim()))
}

pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

impl Project {
    /// The agent `solo` with every tool, and the workspace `repo`.
    pub fn coder(header: &str) -> Self {
        Self::new(&format!("{WORKSPACE}\n{header}")).agent("solo", ALL_TOOLS).file("repo/a.txt", "one\n")
    }

    /// The same for a `lead` of this kind over such agents.
    pub fn coders(header: &str, lead: &str, workers: &[&str]) -> Self {
        let project = Self::team(&format!("{WORKSPACE}\n{header}"), lead, workers).file("repo/a.txt", "one\n");
        workers.iter().fold(project, |project, name| project.agent(name, ALL_TOOLS))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn copy_of(&self, thread_id: &str) -> PathBuf {
        let (run, thread) = thread_id.split_once('.').unwrap_or((thread_id, "0"));
        self.path(&format!(".tenter/copies/{run}/{thread}/repo"))
    }

    /// The paths of all that lies below `folder`.
    pub fn entries_in(&self, folder: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(folder)).min_depth(1).sort_by_file_name();
        entries.into_iter().flatten().map(walkdir::DirEntry::into_path).collect()
    }

    /// Waits for a command to write the file.
    pub async fn written_by(&self, thread_id: &str, file: &str) -> String {
        eventually(file, || std::fs::read_to_string(self.copy_of(thread_id).join(file)).ok()).await
    }
}

impl Server {
    pub async fn patch(&self, thread_id: &str) -> String {
        self.patch_between(thread_id, 0, 0).await.unwrap()
    }

    pub async fn patch_between(&self, thread_id: &str, after_seq: u64, at_seq: u64) -> Result<String, Status> {
        let request = GetChangeRequest { thread_id: thread_id.into(), after_seq, at_seq };
        let mut pieces = self.client().get_change(request).await?.into_inner();
        let mut patch = Vec::new();
        while let Some(piece) = pieces.message().await.unwrap() {
            patch.extend_from_slice(&piece.patch);
        }
        Ok(String::from_utf8(patch).unwrap())
    }

    pub async fn accept(&self, log: &Log) -> Result<Change, Status> {
        let request =
            AcceptRequest { run_id: log.id().into(), tree: log.result().change.as_ref().unwrap().tree.clone() };
        Ok(self.client().accept(request).await?.into_inner().change.unwrap())
    }

    pub async fn set_policy(&self, thread_id: &str, policy: Policy) {
        self.client().set_policy(SetPolicyRequest { thread_id: thread_id.into(), policy: Some(policy) }).await.unwrap();
    }

    pub async fn approve(&self, asked: &Event, decision: Decision) -> Result<ApprovalSettled, Status> {
        let Some(Kind::ApprovalRequested(asked)) = &asked.kind else { panic!("{asked:?}") };
        let approval_id = asked.approval_id.clone();
        let reason = "my reason".into();
        let approver = "me".into();
        let request = ApproveRequest { approval_id, decision: decision.into(), reason, approver, ..Default::default() };
        Ok(self.client().approve(request).await?.into_inner().settled.unwrap())
    }
}

impl ThreadResult {
    pub fn change_state(&self) -> ChangeState {
        self.change.as_ref().unwrap_or_else(|| panic!("no change in {self:#?}")).state()
    }

    #[track_caller]
    pub fn assert_notes(&self, wanted: &str) {
        assert!(self.notes.iter().any(|note| note.contains(wanted)), "no `{wanted}` in {:#?}", self.notes);
    }

    pub fn verified(&self) -> (Verdict, Risk) {
        self.verification.as_ref().map(|verification| (verification.verdict(), verification.risk())).unwrap()
    }
}

impl Log {
    /// Of one thread's tool calls, in the order that they were made.
    pub fn statuses(&self, path: &str) -> Vec<ToolStatus> {
        let of_result = |event: &Event| match &event.kind {
            Some(Kind::ToolResult(result)) if event.path == path => Some((result.call, result.status())),
            _ => None,
        };
        self.0.iter().filter_map(of_result).collect::<std::collections::BTreeMap<_, _>>().into_values().collect()
    }
}

/// Runs git in the workspace `repo`.
pub async fn git(project: &Project, args: &[&str]) -> String {
    git_in(project, "repo", args).await
}

pub async fn git_in(project: &Project, folder: &str, args: &[&str]) -> String {
    let mut git = isolated("git");
    git.current_dir(project.path(folder)).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let done = output(git.args(args)).await;
    assert_eq!(done.code, 0, "{done}");
    done.out
}

/// Commits all of `folder`, which it first makes a repository if need be.
pub async fn commit_all(project: &Project, folder: &str, message: &str) {
    for args in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", message]] {
        git_in(project, folder, args).await;
    }
}

/// What `solo` is told of one turn's calls, and the run's log. `adjust` changes how the server is started.
pub async fn play_turn(
    project: &Project,
    turn: Answer,
    adjust: impl FnOnce(&mut tokio::process::Command) -> &mut tokio::process::Command,
) -> (Vec<String>, Log) {
    let model = Model::playing([("solo", vec![turn]), ("@review", vec![verdict("approve")])]).await;
    let log = Server::start(adjust(&mut project.serving(&model))).await.run(checked(&[])).await;
    (model.results_of("solo"), log)
}

/// What each command printed, with its exit code.
pub async fn run_each(project: &Project, level: Level, commands: &[&str]) -> Vec<String> {
    play_turn(project, calls(commands.iter().map(|command| shell(command))), |server| level.of(server)).await.0
}

pub fn succeeded(told: &str) -> bool {
    told.ends_with("[exit code 0]")
}
