//! What the registry wraps every behaviour in: its files, its fallback, and the host's verification of its work.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;

use crate::acceptance;
use crate::context::{Behaviour, Conclusion, Context};
use crate::fabric::OutputSchema;
use crate::failure::{Category, Failure};
use crate::proto::{Fallback, Outcome, value};
use crate::run::keys;

/// A backend's name and behaviour.
pub struct Built {
    pub backend: String,
    pub behaviour: Arc<dyn Behaviour>,
}

pub struct WithFallbackAndChecks {
    pub first: Built,
    /// Set if the profile's own backend is unavailable, so that `first` is its fallback. Holds the reason.
    pub standing_in: Option<String>,
    pub fallback: Option<Built>,
    pub schema: Option<Arc<OutputSchema>>,
}

#[async_trait]
impl Behaviour for WithFallbackAndChecks {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        if !cx.assignment().roots().is_empty() {
            cx.files().open().boxed().await?;
        }
        if let Some(reason) = &self.standing_in {
            announce(cx, &self.first.backend, reason).boxed().await?;
        }
        let concluded = match cx.logged_error(keys::ERROR).boxed().await? {
            // The first backend failed before a restart. It is not run again, since the cause may be gone by now.
            Some(failure) => self.recover(cx, failure).boxed().await,
            None => match self.first.behaviour.run(cx).await {
                Err(failure) if !failure.is_final() => {
                    cx.report_error(keys::ERROR, failure.clone().into_proto()).boxed().await?;
                    self.recover(cx, failure).boxed().await
                }
                other => other,
            },
        };
        let conclusion = concluded?;
        if conclusion.is_final {
            return Ok(conclusion);
        }
        let conclusion = self.checked(conclusion);
        if conclusion.outcome.has_work()
            && (acceptance::has_begun(cx, keys::FINAL_VERIFY) || cx.verification().is_due(false).await?)
        {
            acceptance::verify(cx, keys::FINAL_VERIFY, &conclusion).boxed().await?;
            if conclusion.outcome == Outcome::Ok {
                cx.files().accept_own_change(false).boxed().await?;
            }
        }
        Ok(conclusion)
    }

    fn version(&self) -> String {
        let backends = [Some(&self.first), self.fallback.as_ref()].into_iter().flatten();
        backends.map(|built| format!("{}/{}", built.backend, built.behaviour.version())).collect::<Vec<_>>().join("+")
    }

    fn can_resume(&self, version: &str) -> bool {
        let accepts =
            |built: &Built, version: &str| built.behaviour.version() == version || built.behaviour.can_resume(version);
        let Some(versions) = version.strip_prefix(&format!("{}/", self.first.backend)) else { return false };
        match &self.fallback {
            None => accepts(&self.first, versions),
            Some(fallback) => versions
                .rsplit_once(&format!("+{}/", fallback.backend))
                .is_some_and(|(first, second)| accepts(&self.first, first) && accepts(fallback, second)),
        }
    }

    fn adopts_children(&self) -> bool {
        self.first.behaviour.adopts_children()
    }

    fn may_start_early(&self) -> bool {
        self.first.behaviour.may_start_early()
    }
}

impl WithFallbackAndChecks {
    async fn recover(&self, cx: &Context, failure: Failure) -> Result<Conclusion, Failure> {
        let Some(Built { backend, behaviour }) = &self.fallback else { return Err(failure) };
        // Cancel the failed backend's children. If the fallback is already logged, any live children are its own.
        if !cx.has_logged(keys::FALLBACK) {
            for child in cx.children().uncollected().await? {
                let cause = Failure::new(
                    Category::Cancelled,
                    "cancelled",
                    format!("{} failed: {}", cx.path(), failure.message()),
                );
                cx.children().cancel(&child, cause).await?;
            }
        }
        announce(cx, backend, &format!("the backend `{}` failed with {failure}", self.first.backend)).await?;
        behaviour.run(&cx.scoped(keys::FALLBACK)).await
    }

    /// Lowers an OK conclusion to partial if its output does not fit the profile's schema, for every kind of agent.
    fn checked(&self, conclusion: Conclusion) -> Conclusion {
        let Some(schema) = self.schema.as_ref().filter(|_| conclusion.outcome == Outcome::Ok && !conclusion.hands_back)
        else {
            return conclusion;
        };
        let output = match conclusion.output.as_ref().and_then(|output| output.kind.as_ref()) {
            Some(value::Kind::Json(json)) => serde_json::from_str(json).unwrap_or_default(),
            Some(value::Kind::Text(text)) => text.as_str().into(),
            _ => serde_json::Value::Null,
        };
        let mismatches = schema.mismatches(&output);
        if mismatches.is_empty() {
            return conclusion;
        }
        let unfit = Failure::new(Category::Data, "output_schema", "the output does not fit the schema");
        conclusion.partial(unfit.with(mismatches))
    }
}

async fn announce(cx: &Context, backend: &str, reason: &str) -> Result<(), Failure> {
    cx.note(format!("fell back to `{backend}`: {reason}"));
    cx.report_fallback(
        keys::FALLBACK,
        Fallback { backend: backend.to_owned(), reason: reason.to_owned(), ..Fallback::default() },
    )
    .await
}
