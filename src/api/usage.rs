//! GetUsage: sums of what runs have used, and how the quotas stand.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use prost::Message;

use super::call::CallHeaders;
use super::caller::{CONVERSE, Caller, READ, READ_ALL_OF, not_permitted};
use super::error::{ApiError, invalid, too_large};
use super::paging::Pager;
use super::service::Api;
use super::validate;
use crate::fabric::{Hour, PER_LABEL, PER_PRINCIPAL, Quota, Right, Window, hour_of, rfc3339_of, start_of};
use crate::proto::{GetUsageRequest, GetUsageResponse, QuotaAmount, QuotaStatus, UsageSum};
use crate::runtime::Limit;
use crate::store::{Measure, StoreError, UsageQuery, UsageRow};
use crate::util::text::{first_chars, suggest};

const MAX_GROUP_BY: usize = 8;
/// The most rows that are read from the store for one answer.
const MAX_ROWS: usize = 100_000;
const NANOSECONDS_IN_HOUR: i64 = 3600 * 1_000_000_000;

/// One of `group_by`.
#[derive(Clone, Copy, PartialEq)]
enum Column<'a> {
    Principal,
    Profile,
    Model,
    Time(Window),
    Label(&'a str),
}

/// The runs whose usage a caller is shown.
struct Selection<'a> {
    caller: &'a Caller,
    /// Whether the caller may ask about anyone.
    sees_all: bool,
    principal: Option<String>,
    /// Those that it asks for, without those that its token fixes.
    labels: BTreeMap<String, String>,
}

impl<'a> Column<'a> {
    fn named(name: &'a str) -> Result<Self, String> {
        let fixed = [(PER_PRINCIPAL, Self::Principal), ("profile", Self::Profile), ("model", Self::Model)];
        let times = Window::ALL.map(|window| (window.word(), Self::Time(window)));
        let all: BTreeMap<_, _> = fixed.into_iter().chain(times).collect();
        let column = name.strip_prefix(PER_LABEL).map(Self::Label).or_else(|| all.get(name).copied());
        column.ok_or_else(|| {
            let hint = suggest(name, all.into_keys().chain(["label.<key>"]));
            format!("there is no `{}`; {hint}", first_chars(name, 100))
        })
    }

    fn of_quota(quota: &'a Quota) -> Self {
        quota.label().map_or(Self::Principal, Self::Label)
    }

    fn value_in(self, row: &UsageRow) -> String {
        match self {
            Self::Principal => row.principal.clone(),
            Self::Profile => row.profile.clone(),
            Self::Model => row.model.clone(),
            Self::Time(window) => rfc3339_of(window.around(row.hour).start),
            Self::Label(label) => row.labels.get(label).cloned().unwrap_or_default(),
        }
    }
}

/// Refuses a label that usage is not kept by now, and was not in any of `rows`. Its sums would all be under no value.
fn check_counted(field: &str, label: &str, counted: &BTreeSet<String>, rows: &[UsageRow]) -> Result<(), ApiError> {
    if counted.contains(label) || rows.iter().any(|row| row.labels.contains_key(label)) {
        return Ok(());
    }
    let why = "neither `usage.labels` nor a quota names it";
    Err(invalid(field, format!("usage is not kept by the label `{}`: {why}", first_chars(label, 100))))
}

impl<'a> Selection<'a> {
    fn of(caller: &'a Caller, request: &GetUsageRequest) -> Result<Self, ApiError> {
        validate::labels(&request.labels)?;
        validate::at_most("principal", &request.principal, validate::REASON_BYTES)?;
        caller.check_labels(&request.labels)?;
        let mut labels = request.labels.clone();
        labels.retain(|key, _| !caller.grant.labels.contains_key(key));
        let sees_all = !caller.is_known || caller.reaches_all(Right::SeeAll);
        let principal = match request.principal.as_str() {
            named if named == &*caller.principal => Some(named.to_owned()),
            "" if !sees_all => Some(caller.principal.to_string()),
            _ if !sees_all => {
                return Err(not_permitted(Some("principal"), "the token does not reach other principals' usage"));
            }
            _ if caller.grant.workspaces.is_some() => {
                let why = "usage is not kept by workspace, so a token with `workspaces` must name its own principal";
                return Err(not_permitted(Some("principal"), why));
            }
            "" => None,
            named => Some(named.to_owned()),
        };
        Ok(Self { caller, sees_all, principal, labels })
    }

    fn has(&self, row: &UsageRow) -> bool {
        // Where a label that the token fixes was not counted, only the caller's own runs are known to be in scope.
        let is_own = row.principal == *self.caller.principal;
        let is_in_scope = |(key, fixed)| row.labels.get(key).map_or(is_own, |value| value == fixed);
        self.caller.may_use_profile(&row.profile)
            && self.caller.grant.labels.iter().all(is_in_scope)
            && self.labels.iter().all(|(key, value)| Column::Label(key).value_in(row) == *value)
    }

    /// Whether it may see how others' quotas stand. Those count all their runs, also any outside a token's scopes.
    fn sees_all_quotas(&self) -> bool {
        self.sees_all && !self.caller.has_scopes()
    }

    /// The value whose quota is shown even if it has used nothing.
    fn own_value(&self, column: Column) -> Option<String> {
        let starts_runs = self.caller.may_any(CONVERSE);
        match column {
            Column::Label(label) if self.sees_all_quotas() => self.labels.get(label).cloned(),
            Column::Label(label) => self.caller.grant.labels.get(label).cloned(),
            _ if self.sees_all && self.principal.is_none() => starts_runs.then(|| self.caller.principal.to_string()),
            _ => self.principal.clone().filter(|named| self.sees_all_quotas() || **named == *self.caller.principal),
        }
    }
}

/// The sums of `rows`, by their values in `columns`.
fn sums_of(rows: &[UsageRow], columns: &[Column]) -> BTreeMap<Vec<String>, UsageSum> {
    let mut sums = BTreeMap::<_, UsageSum>::new();
    for row in rows {
        sums.entry(columns.iter().map(|column| column.value_in(row)).collect()).or_default().add(&row.used);
    }
    sums
}

fn hours_asked_for(request: &GetUsageRequest) -> Result<Range<Hour>, ApiError> {
    let start = validate::time("start_time", request.start_time)?;
    let end = validate::time("end_time", request.end_time)?;
    if start.zip(end).is_some_and(|(start, end)| end < start) {
        return Err(invalid("end_time", "it is before start_time"));
    }
    let rounded_up = |end: i64| end.max(0).saturating_add(NANOSECONDS_IN_HOUR - 1) / NANOSECONDS_IN_HOUR;
    Ok(start.unwrap_or(0).max(0) / NANOSECONDS_IN_HOUR..end.map_or(Hour::MAX, rounded_up))
}

impl Api {
    pub async fn get_usage(
        &self,
        headers: &CallHeaders,
        mut request: GetUsageRequest,
    ) -> Result<GetUsageResponse, ApiError> {
        let caller = self.admit(headers, READ).await?;
        let size = std::mem::take(&mut request.page_size);
        let token = std::mem::take(&mut request.page_token);
        let pager = Pager::new(&request, size, &token, 1000, 1000)?;
        let settings = self.scheduler.settings();
        let selection = Selection::of(&caller, &request)?;
        let hours = hours_asked_for(&request)?;
        if request.group_by.len() > MAX_GROUP_BY {
            return Err(too_large("group_by", request.group_by.len(), MAX_GROUP_BY, "entries"));
        }
        let columns = request.group_by.iter().map(|name| Column::named(name));
        let columns: Vec<_> = columns.collect::<Result<_, _>>().map_err(|why| invalid("group_by", why))?;

        let _slot = self.scheduler.read_slot().await;
        let (mut rows, is_cut) = self.rows(&selection, hours.clone(), &columns).await?;
        if is_cut {
            return Err(invalid(
                "group_by",
                format!("that is over {MAX_ROWS} rows; ask for less time, or for one principal"),
            ));
        }
        for label in selection.labels.keys() {
            check_counted(&format!("labels.{label}"), label, &settings.usage_labels, &rows)?;
        }
        for label in request.group_by.iter().filter_map(|name| name.strip_prefix(PER_LABEL)) {
            check_counted("group_by", label, &settings.usage_labels, &rows)?;
        }
        rows.retain(|row| selection.has(row));
        let sums = sums_of(&rows, &columns);
        let mut total = UsageSum::default();
        sums.values().for_each(|sum| total.add(sum));
        let mut response = GetUsageResponse {
            total: Some(total),
            start_time: request.start_time.map(|_| start_of(hours.start).into()),
            end_time: request.end_time.map(|_| start_of(hours.end).into()),
            label_keys: settings.usage_labels.iter().filter(|_| caller.may_any(READ_ALL_OF)).cloned().collect(),
            ..GetUsageResponse::default()
        };
        // Places sort as the items do: the rows by their values, and then the quotas in the config's order.
        let mut page = pager.page_by_place();
        for (values, sum) in sums.into_iter().filter(|_| !columns.is_empty()) {
            let place = format!("0{}", values.join("\0"));
            let row = UsageSum { group: request.group_by.iter().cloned().zip(values).collect(), ..sum };
            response.rows.extend(page.takes(place, row.encoded_len()).then_some(row));
        }
        for (i, quota) in settings.quotas.iter().enumerate() {
            let (values, is_cut) = self.values_under(quota, &selection).await?;
            response.quotas_cut |= is_cut;
            for value in values {
                if page.takes(format!("1{i:06}{value}"), value.len() + quota.per.len()) {
                    response.quotas.push(self.status_of(quota, value).await?);
                }
            }
        }
        Ok(GetUsageResponse { next_page_token: page.next_token(), ..response })
    }

    /// The store's sums, told apart by all that `columns` and `selection` go by, and whether it had more than were read.
    async fn rows(
        &self,
        selection: &Selection<'_>,
        hours: Range<Hour>,
        columns: &[Column<'_>],
    ) -> Result<(Vec<UsageRow>, bool), StoreError> {
        let fixes_labels = !selection.caller.grant.labels.is_empty();
        let hours_in_row = |column: &Column| match column {
            Column::Time(window) => Some(if *window == Window::Hour { 1 } else { 24 }),
            _ => None,
        };
        let query = UsageQuery {
            principal: selection.principal.clone(),
            hours,
            hours_in_row: columns.iter().filter_map(hours_in_row).min(),
            by_principal: columns.contains(&Column::Principal) || fixes_labels,
            by_profile: columns.contains(&Column::Profile) || selection.caller.grant.profiles.is_some(),
            by_model: columns.contains(&Column::Model),
            by_labels: columns.iter().any(|column| matches!(column, Column::Label(_)))
                || !selection.labels.is_empty()
                || fixes_labels,
            limit: MAX_ROWS + 1,
        };
        let rows = self.scheduler.store().usage().sum_usage(query).await?;
        let is_cut = rows.len() > MAX_ROWS;
        Ok((rows, is_cut))
    }

    /// The principals or values for which the caller is shown `quota`, and whether some are left out.
    async fn values_under(
        &self,
        quota: &Quota,
        selection: &Selection<'_>,
    ) -> Result<(BTreeSet<String>, bool), StoreError> {
        let column = Column::of_quota(quota);
        let hours = quota.window.unwrap_or(Window::Month).around(hour_of(self.scheduler.now()));
        let may_see =
            selection.sees_all_quotas() || selection.principal.as_deref() == Some(&selection.caller.principal);
        let (rows, is_cut) = if may_see { self.rows(selection, hours, &[column]).await? } else { (Vec::new(), false) };
        let used = rows.iter().filter(|row| selection.has(row)).map(|row| column.value_in(row));
        let values = used.chain(selection.own_value(column));
        Ok((values.filter(|value| quota.holds_for(value)).collect(), is_cut))
    }

    async fn status_of(&self, quota: &Quota, value: String) -> Result<QuotaStatus, StoreError> {
        let mut status = QuotaStatus { per: quota.per.clone(), ..QuotaStatus::default() };
        for Limit { account, max } in Limit::all_of(quota, &value, self.scheduler.now()) {
            let used = self.scheduler.store().usage().balance(&account).await?.used;
            let amount = Some(QuotaAmount { max, used, left: max.saturating_sub(used) });
            match account.measure {
                Measure::Tokens(..) => status.tokens = amount,
                Measure::Cost(..) => status.cost_micro_usd = amount,
                Measure::LiveRuns => status.live_runs = amount,
            }
            if let Some((window, hours)) = quota.window.zip(account.measure.hours()) {
                window.word().clone_into(&mut status.window);
                status.reset_time = Some(start_of(hours.end).into());
            }
        }
        Ok(QuotaStatus { value, ..status })
    }
}
