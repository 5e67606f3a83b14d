"""Run as a script: opens a window, and prints a line when each milestone is first painted."""

import os
import sys


def show_empty_window():
    import pyqtgraph as pg

    class Plot(pg.PlotWidget):
        def paintEvent(self, event):
            super().paintEvent(event)
            print("window", flush=True)
            os._exit(0)

    application = pg.mkQApp()
    plot = Plot()
    plot.resize(1280, 720)
    plot.show()
    application.exec()


def show_workbench_window():
    from PySide6.QtCore import QEvent, QObject

    from workbench.__main__ import main
    from workbench.gui import application

    class PaintObserver(QObject):
        has_painted = False

        def eventFilter(self, target, event):
            if event.type() == QEvent.Type.Paint:
                if not self.has_painted:
                    self.has_painted = True
                    print("window", flush=True)
                if any(getattr(each, "projection", None) for each in (target, target.parent())):
                    print("scatter", flush=True)
                    os._exit(0)
            return False

    def start_observed_application(start_qt=application._start_qt):
        qt_application = start_qt()
        qt_application.installEventFilter(PaintObserver(qt_application))
        return qt_application

    application._start_qt = start_observed_application
    main()


if __name__ == "__main__":
    {"empty": show_empty_window, "workbench": show_workbench_window}[sys.argv.pop()]()
