"""A command whose help lists its many flags under headings."""

from collections.abc import Collection, Mapping

import click


def grouped(groups: Mapping[str, Collection[str]], rest: str) -> type[click.Command]:
    """A flag stands under the first heading that names it, or else under `rest`."""

    class GroupedCommand(click.Command):
        def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            rows: dict[str, list[tuple[str, str]]] = {title: [] for title in (*groups, rest)}
            for option in self.get_params(ctx):
                if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                    titles = (title for title, names in groups.items() if option.name in names)
                    rows[next(titles, rest)].append(row)
            for title, own in rows.items():
                with formatter.section(title):
                    formatter.write_dl(own)

    return GroupedCommand
