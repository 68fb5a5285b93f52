//! Checks the model endpoints that a config names, and fills in their variables. No `api_key_command` is run here.

use std::collections::BTreeMap;

use super::models::{ModelAlias, Vendor};
use super::parsed::{File, ParsedConfig};
use super::settings::LlmSettings;
use crate::failure::detail;
use crate::util::text::suggest;

impl ParsedConfig {
    pub(super) fn check_models(&mut self, llm: &mut LlmSettings) {
        let aliases: Vec<String> = llm.models.keys().cloned().collect();
        for (alias, model) in &mut llm.models {
            let loc = format!("llm.models.{alias}");
            self.expand_setting(&format!("{loc}.name"), &mut model.name);
            self.check_own_endpoint(&loc, alias, model);
            self.check_fallback(&loc, alias, model, &aliases);
            self.check_one_key(&loc, &model.api_key, &model.api_key_command);
            model.has_unset_url = self.expand_setting(&format!("{loc}.base_url"), &mut model.base_url);
            self.expand_setting(&format!("{loc}.api_key"), &mut model.api_key);
            self.expand_headers(&loc, &mut model.headers);
        }
        self.check_one_key("llm", &llm.api_key, &llm.api_key_command);
        llm.has_unset_url = self.expand_setting("llm.base_url", &mut llm.base_url);
        self.expand_setting("llm.api_key", &mut llm.api_key);
        self.expand_setting("llm.model", &mut llm.model);
        self.expand_headers("llm", &mut llm.headers);
    }

    fn check_own_endpoint(&mut self, loc: &str, alias: &str, model: &ModelAlias) {
        if model.base_url.is_some() || Vendor::named_in(model.name.as_deref().unwrap_or(alias)).is_some() {
            return;
        }
        let own = [
            ("api", model.api.is_some()),
            ("max_tokens_field", model.max_tokens_field.is_some()),
            ("api_key", model.api_key.is_some()),
            ("api_key_command", model.api_key_command.is_some()),
            ("headers", !model.headers.is_empty()),
        ];
        for (key, _) in own.into_iter().filter(|(_, is_set)| *is_set) {
            let unused = format!("`{key}` is for the alias's own endpoint, and it has no `base_url`");
            self.error(File::Header, detail(format!("{loc}.{key}"), "unused_field", unused));
        }
    }

    fn check_fallback(&mut self, loc: &str, alias: &str, model: &ModelAlias, aliases: &[String]) {
        for (i, next) in model.fallback.iter().enumerate() {
            let loc = format!("{loc}.fallback.{i}");
            if !aliases.contains(next) {
                let unknown = detail(loc, "unknown_model", format!("`{next}` is not an alias under llm.models"));
                self.error(File::Header, unknown.hinting(suggest(next, aliases)));
            } else if next == alias || model.fallback[..i].contains(next) {
                self.error(File::Header, detail(loc, "value_error", format!("`{next}` would be tried twice")));
            }
        }
        if model.fallback_after_s.is_some() && model.fallback.is_empty() {
            let unused = "`fallback_after_s` needs a `fallback`";
            self.error(File::Header, detail(format!("{loc}.fallback_after_s"), "unused_field", unused));
        }
    }

    fn check_one_key(&mut self, loc: &str, key: &Option<String>, command: &Option<String>) {
        if key.is_some() && command.is_some() {
            let both = "give either `api_key` or `api_key_command`";
            self.error(File::Header, detail(format!("{loc}.api_key_command"), "value_error", both));
        }
    }

    /// Returns whether the setting was written, and is now unset.
    fn expand_setting(&mut self, loc: &str, setting: &mut Option<String>) -> bool {
        let Some(written) = setting.take() else { return false };
        *setting = self.expand(loc, &written);
        setting.is_none()
    }

    /// A header whose variable is not set is left empty. It is not sent, and still says where the key was meant to go.
    fn expand_headers(&mut self, loc: &str, headers: &mut BTreeMap<String, String>) {
        for (name, written) in std::mem::take(headers) {
            let loc = format!("{loc}.headers.{name}");
            if reqwest::header::HeaderName::try_from(&name).is_err() {
                self.error(File::Header, detail(&loc, "value_error", "that is not the name of an HTTP header"));
            }
            headers.insert(name, self.expand(&loc, &written).unwrap_or_default());
        }
    }
}
