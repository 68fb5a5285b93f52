//! What makes a change high risk.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::context::Context;
use crate::failure::Failure;
use crate::proto::{Change, Check};
use crate::util::text::clip;
use crate::workspace::{FilesError, Repository, WorkingCopy};

/// The default protected paths, matched at any depth. Changing one can alter what a check means, or what runs outside
/// the sandbox.
const PROTECTED: &str = "\
    .github/** .gitlab-ci.yml .gitlab/** .circleci/** .ci/** .buildkite/** .travis.yml azure-pipelines.yml Jenkinsfile \
    .githooks/** .husky/** .pre-commit-config.yaml .claude/** .vscode/** .devcontainer/** .envrc CODEOWNERS \
    Makefile GNUmakefile *.mk justfile CMakeLists.txt build.rs setup.py setup.cfg *.gradle *.gradle.kts pom.xml BUILD BUILD.bazel \
    Dockerfile* docker-compose*.y*ml compose.y*ml tsconfig*.json .cargo/** rust-toolchain* \
    .gitignore .gitattributes .gitmodules .dockerignore .npmignore .npmrc \
    conftest.py sitecustomize.py pytest.ini tox.ini noxfile.py .coveragerc jest.config.* vitest.config.* .mocharc* karma.conf.* \
    Cargo.toml package.json pyproject.toml requirements*.txt Pipfile go.mod go.sum go.work Gemfile composer.json \
    *.lock package-lock.json pnpm-lock.yaml \
    migrations/** migrate/** *.pem *.key *.p12 *.pfx id_rsa* id_ed25519* .env .env.* .ssh/** \
    test/** tests/** __tests__/** spec/** testdata/** __snapshots__/**";
/// Patterns for test files outside a test folder. Adding such a file is harmless, but changing one is high risk.
const TESTS: &str =
    "test_*.py test.py tests.py *_test.* *_tests.* *.test.* *.spec.* *_spec.rb *Test.java *Tests.cs tests.rs test.js";
const MAX_REASONS: usize = 20;
const MAX_BINARY_BYTES: u64 = 1 << 20;

fn globs<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<GlobSet, FilesError> {
    let mut set = GlobSetBuilder::new();
    let invalid = |error: globset::Error| FilesError::Other(error.to_string());
    for pattern in patterns.into_iter().map(|pattern| pattern.trim_matches('/')) {
        // A folder's name protects what is in it.
        for spelt in [format!("**/{pattern}"), format!("**/{pattern}/**")] {
            set.add(GlobBuilder::new(&spelt).literal_separator(true).case_insensitive(true).build().map_err(invalid)?);
        }
    }
    set.build().map_err(invalid)
}

/// The files that `command` runs as its program, or that would shadow it, as opposed to those that it only looks at.
fn programs_of(command: &str) -> impl Iterator<Item = String> {
    const INTERPRETERS: [&str; 9] = ["sh", "bash", "zsh", "python", "node", "tsx", "ruby", "perl", "php"];
    command.split([';', '&', '|', '(', '\n']).flat_map(|part| {
        let words = part.split_whitespace().map(|word| word.trim_matches(['"', '\'']).trim_start_matches("./"));
        let mut words = words.skip_while(|word| word.contains('='));
        let program = words.next().unwrap_or_default();
        let name =
            program.rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c == '.' || c.is_numeric());
        let script = words.find(|word| !word.starts_with('-')).filter(|_| INTERPRETERS.contains(&name));
        let modules = script.into_iter().flat_map(|script| [format!("{script}.py"), format!("{script}/__main__.py")]);
        [program].into_iter().chain(script).map(str::to_owned).chain(modules).collect::<Vec<_>>()
    })
}

/// Rust keeps tests in the file that they test, at its end. Adding more after them is harmless.
fn alters_inline_tests(before: &str, after: &str) -> bool {
    let tests = before.find("#[test]").map(|start| before[start..].trim_end().trim_end_matches('}').trim_end());
    let switches = |source: &str| ["#[ignore", "#[cfg(", "#[should_panic"].map(|mark| source.matches(mark).count());
    tests.is_some_and(|tests| !after.contains(tests) || switches(before) != switches(after))
}

/// The reasons why `change` is high risk. Empty if its risk is medium.
pub async fn reasons_for_high(cx: &Context, change: &Change, checks: &[Check]) -> Result<Vec<String>, Failure> {
    let programs: Vec<String> = checks.iter().flat_map(|check| programs_of(&check.command)).collect();
    let rules = cx.definition().acceptance.clone();
    let change = change.clone();
    let assess = move |working_copy: &mut WorkingCopy, repository: &Repository| {
        let base = change.base.parse()?;
        let tree = change.tree.parse()?;
        let (protected, tests) = match &rules.protected {
            Some(own) => (globs(own.iter().map(String::as_str))?, GlobSet::empty()),
            None => (globs(PROTECTED.split_whitespace())?, globs(TESTS.split_whitespace())?),
        };
        let deltas = repository.deltas(base, tree)?;
        let deleted = deltas.iter().filter(|delta| delta.how() == "deleted").count();
        let size = repository.size_of_change(base, tree)?;
        let lines = size.lines;
        let binary = size.binary_bytes;
        let mut reasons = Vec::new();
        reasons.extend((deleted > rules.max_deleted_files).then(|| format!("{deleted} files are deleted")));
        reasons.extend((lines > rules.max_changed_lines).then(|| format!("{lines} lines change")));
        reasons.extend((binary > MAX_BINARY_BYTES).then(|| format!("{binary} bytes of binary files change")));
        for delta in &deltas {
            // Drop the workspace root's name, which is not part of the path within the project.
            let path: PathBuf = delta.path.iter().skip(1).collect();
            let may_have_tests = !tests.is_empty() && path.extension().is_some_and(|extension| extension == "rs");
            let why = if delta.makes_link() {
                "is a link"
            } else if protected.is_match(&path) {
                "is protected"
            } else if tests.is_match(&path) && delta.how() != "added" {
                "is an existing test"
            } else if programs.iter().any(|program| path == Path::new(program)) {
                "is run as a check"
            } else if !repository.can_compare(delta)? {
                "is too large to compare"
            } else if may_have_tests {
                let [before, after] = repository.texts_of(delta)?;
                if !alters_inline_tests(&before, &after) {
                    continue;
                }
                "holds existing tests that change"
            } else {
                continue;
            };
            let shown = if working_copy.roots.len() == 1 { &path } else { &delta.path };
            reasons.push(format!("{} {why}", clip(&shown.to_string_lossy(), 200)));
        }
        if reasons.len() > MAX_REASONS {
            let rest = reasons.split_off(MAX_REASONS - 1);
            reasons.push(format!("and {} more reasons", rest.len()));
        }
        Ok(reasons)
    };
    Ok(cx.files().with_copy(cx.files().lock_copy().await?, assess).await?.0)
}
