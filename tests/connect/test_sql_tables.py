"""Tables as outputs over Spark Connect. `make connect-test` has all of those tests."""

from tests.store.test_sql_tables import (  # noqa: F401
    catalog,
    derby,
    place,
    postgresql,
    test_a_table_is_replaced_only_on_request_and_a_failure_leaves_its_rows,
    test_over_connect_another_database_is_refused_with_the_reason,
)
