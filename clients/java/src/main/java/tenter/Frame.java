package tenter;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A value that is a table as a worker gets and returns it: the server has read the file already. */
public record Frame(List<Column> columns) implements Value {
    /** Copies the list. */
    public Frame {
        columns = List.copyOf(columns);
    }

    /** Returns each row's cells by the names of their columns. */
    public List<Map<String, Object>> rows() {
        List<Map<String, Object>> rows = new ArrayList<>();
        for (Column column : columns) {
            for (int row = 0; row < column.cells().size(); row++) {
                if (row == rows.size()) {
                    rows.add(new LinkedHashMap<>());
                }
                rows.get(row).put(column.name(), column.cells().get(row));
            }
        }
        return rows;
    }

    /**
     * One column of a frame.
     *
     * @param kind {@code boolean}, {@code numeric}, {@code datetime}, {@code categorical} or {@code text}. Only the
     *     server sets it.
     * @param cells each null, a {@code Boolean}, a {@code Number} or a {@code String}. Dates are in ISO 8601.
     */
    public record Column(String name, String kind, List<?> cells) {
        /** Copies the cells. */
        public Column {
            requireNonNull(name, "name");
            requireNonNull(kind, "kind");
            // List.copyOf would refuse the null of a missing value.
            cells = Collections.unmodifiableList(new ArrayList<>(cells));
        }

        /** Returns a column whose kind the server works out. */
        public static Column of(String name, List<?> cells) {
            return new Column(name, "", cells);
        }
    }
}
