"""The frame of a kernel whose work-items go along a row, and take its tiles in turn."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.reduction.frame import SharedEdge
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


class RowFrame(Frame):
    def __init__(self, workspace: Workspace, schedule: Schedule) -> None:
        super().__init__(workspace, schedule)
        w, edge = self.w, self.columns
        self.columns = SharedEdge(**vars(edge))
        self.sharers = schedule.work_group[1]
        self.tiles = edge.length // edge.tile
        if edge.items > self.tiles:
            self.tiles += 1
        self.steps = self.tiles
        if self.sharers > 1:
            self.sharers = w.define("SHARERS", self.sharers)
            self.tiles = w.define("TILES", self.tiles)
            self.steps = w.define("STEPS", -(-self.tiles // int(self.sharers)))
            self.resizable = False
        self._step: Tile
        self._found: Tile | None = None
        self.sharer: Index = 0  # this item's number among them
        self._lanes: Tile
        self._is_idle: Tile | None = None

    @property
    def reads_past_the_end(self) -> bool:
        return self.columns.overhangs or self.columns.strategy.pads

    def find_row(self) -> None:
        w, rows, height = self.w, self.rows, self.schedule.work_group[0]
        ways = ((edge.letter, edge.strategy.description) for edge in (rows, self.columns))
        told = "".join(f"\nOn {letter}, {way}." for letter, way in ways if way)
        with self.section("place", "Find this work-item's row." + told.replace("\n", " ", 1)):
            item = w.global_id(1)
            if self.sharers == 1 < height:
                with w.if_(rows.is_idle(item)):
                    w.return_()
            self.row = w.let("row", rows.start(item))
            self.find_batch()
            if self.sharers > 1:
                self.sharer = w.let("sharer", w.local_id(0))
                if rows.items % height:
                    w.comment("Past the last row an item has no tiles, but waits at each barrier.")
                    self._is_idle = w.let("is_idle", rows.is_idle(item))
            if self.columns.is_ragged:
                self._lanes = internal.lane_numbers(w, self.columns.tile)

    def _only_if(self, stack: ExitStack, test: Tile | None) -> None:
        if self._is_idle is not None:
            test = ~self._is_idle if test is None else ~self._is_idle & test
        if test is not None:
            stack.enter_context(self.w.if_(test))

    @contextmanager
    def along_row(self, first: Index, last: Index, unroll: bool) -> Iterator[Tile]:
        """Loop over some of this item's steps, each of which has one tile."""
        name = "step" if self.sharers > 1 else "tile"
        with self.w.for_(name, first, last, unroll=unroll) as step, ExitStack() as stack:
            self._step, self._found = step, None if self.sharers > 1 else step
            self._only_if(stack, self._tile() < self.tiles if self.tiles % self.sharers else None)
            yield step

    def _tile(self) -> Tile:
        """The number of this step's tile, worked out only if the step needs it."""
        if self._found is None:
            self._found = self.w.let("tile", self._step * self.sharers + self.sharer)
        return self._found

    def find_column(self) -> None:
        """In a step that loads or stores its tile."""
        self.col = self.w.let("col", self.columns.start(self._tile()))

    def own_cells(self, terms: Tile, neutral: float) -> Tile:
        """The terms of this tile, less those that the next has too, or that are past the end."""
        w, edge = self.w, self.columns
        if not edge.is_ragged:
            return terms
        if self.reads_past_the_end:
            short = edge.length // edge.tile
        else:  # Two tiles overlap, and the first of them gives way.
            short = 0 if edge.name == "partial_first" else edge.length // edge.tile - 1
        w.comment("Each cell counts once, so one tile of the row has fewer terms.")
        leftover = w.define("PARTIAL_N0", edge.length % edge.tile)
        count = w.let("count", w.select(self._tile() == short, leftover, edge.tile))
        return w.let("counted", w.select(self._lanes < count, terms, neutral))

    def store_per_row(self, place: Place, column: Tile) -> None:
        """Store a value that has one cell for each row. Of a row's items, the first does."""
        batch, rows, _ = self.axis_groups()
        layout = place.layout.grouped([batch, rows, ()])
        tensor = self.tensor(place._replace(layout=layout), (None, self.rows, None), "out")
        sampler = tensor.sampler(rows=self.rows.store_mode)
        with ExitStack() as stack:
            self._only_if(stack, self.sharer == 0 if isinstance(self.sharer, Tile) else None)
            shape = (self.w.tile_shape[0], 1)
            internal.store_tile(self.w, sampler, (self.batch, self.row, 0), column, shape)

    def load_per_row(self, place: Place, shape: tuple[int, ...]) -> Tile:
        """An operand that broadcasts to `shape`, which has one cell for each row."""
        batch, rows, _ = self.axis_groups()
        place = place._replace(layout=place.layout.broadcast(shape).grouped([batch, rows, ()]))
        row = self.row if self._is_idle is None else self.w.select(self._is_idle, 0, self.row)
        at, height = (self.batch, row, 0), self.w.tile_shape[0]
        return self.load(place, (None, self.rows, None), at, (height, 1))
