//! The commands in `docs/examples.md`, for the examples' tests to run.

use std::path::Path;

const PAGE: &str = include_str!("../../../docs/examples.md");

/// The arguments of each `make run` that the page shows for `example`. There is at least one.
///
/// `overrides` follow each, to shorten the run. Paths in `out/` move into `folder`, and so do data
/// files, where `data.json` or `data.xyz` stands in for them.
pub fn commands<A: clap::Parser>(example: &str, overrides: &[&str], folder: &Path) -> Vec<A> {
    let split = |text: &str| shlex::split(text).expect("quotes are closed");
    let relocate = |word: String| match word.rsplit_once('.') {
        _ if word.starts_with("out/") => folder.join(&word["out/".len()..]),
        Some((_, "json")) => folder.join("data.json"),
        Some((_, "xyz" | "pdb")) => folder.join("data.xyz"),
        _ => word.into(),
    };
    let parse = |line: &str| {
        let words = split(line.strip_prefix("make run ")?);
        let variable = |name| words.iter().find_map(|word| word.strip_prefix(name));
        (variable("EXAMPLE=")? == example).then(|| {
            let shown = split(variable("ARGS=").unwrap_or("")).into_iter().map(relocate);
            let words = shown.chain(overrides.iter().map(Into::into));
            let command = A::command().no_binary_name(true).args_override_self(true);
            let parsed =
                command.try_get_matches_from(words).and_then(|it| A::from_arg_matches(&it));
            parsed.unwrap_or_else(|error| panic!("{line}: {error}"))
        })
    };
    let commands: Vec<_> = PAGE.replace("\\\n", "").lines().filter_map(parse).collect();
    assert!(!commands.is_empty(), "the page does not show how to run {example}");
    commands
}
