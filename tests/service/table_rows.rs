//! GetTable.

use crate::support::*;

async fn page(
    server: &Server,
    run_id: &str,
    key: &str,
    size: i32,
    token: &str,
) -> Result<GetTableResponse, tonic::Status> {
    let request = GetTableRequest { run_id: run_id.into(), key: key.into(), page_size: size, page_token: token.into() };
    Ok(server.client().get_table(request).await?.into_inner())
}

async fn stored(value: Value) -> (Project, Server, String) {
    let project = Project::solo("");
    let server = project.serve(&Model::playing([]).await).await;
    let id = server.run(with_input("data", value)).await.id().to_owned();
    (project, server, id)
}

#[tokio::test]
async fn rows_come_as_the_server_read_them_in_pages() {
    let csv = "\u{feff}Sales by day\r\n\r\nday;total\r\n13.01.2026;1,5\r\n14.01.2026;NA\r\n15.01.2026;2,25\r\n";
    let (_project, server, id) = stored(csv_value(csv)).await;
    let cells = |page: &GetTableResponse| page.rows.iter().map(|row| row.cells.join(" ")).collect::<Vec<_>>();

    let first = page(&server, &id, "data", 2, "").await.unwrap();
    let heads: Vec<_> = first.columns.iter().map(|column| (&*column.name, &*column.kind)).collect();
    assert_eq!(heads, [("day", "datetime"), ("total", "numeric")]);
    assert_eq!((first.row_count, first.column_count), (3, 2));
    assert_eq!(cells(&first), ["2026-01-13 1.5", "2026-01-14 "]);
    assert!(!first.notes.is_empty());

    let second = page(&server, &id, "data", 2, &first.next_page_token).await.unwrap();
    assert_eq!((cells(&second), &*second.next_page_token), (vec!["2026-01-15 2.25".to_owned()], ""));
    assert_eq!(refused(page(&server, &id, "solo", 2, &first.next_page_token).await).2, "page_token");
}

#[tokio::test]
async fn a_wide_table_of_long_cells_fits_a_message() {
    let line = |cell: &dyn Fn(usize) -> String| (0..250).map(cell).collect::<Vec<_>>().join(",") + "\n";
    let csv = line(&|n| format!("c{n}")) + &line(&|_| "😀".repeat(1100)).repeat(5);
    let (_project, server, id) = stored(csv_value(&csv)).await;

    let first = page(&server, &id, "data", 0, "").await.unwrap();
    assert_eq!((first.columns.len(), first.column_count, first.rows.len()), (200, 250, 3));
    assert_eq!(first.rows[0].cells[0], "😀".repeat(999) + "…");
    assert_eq!(page(&server, &id, "data", 0, &first.next_page_token).await.unwrap().rows.len(), 2);
}

#[tokio::test]
async fn what_is_no_table_is_refused() {
    let (_project, server, id) = stored(text_value("a,b\n1,2\n")).await;
    assert_eq!(reason(page(&server, &id, "data", 0, "").await), "NOT_A_TABLE");
    assert_eq!(reason(page(&server, &id, "other", 0, "").await), "VALUE_NOT_FOUND");
}
