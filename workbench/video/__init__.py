"""Frame sources, tracking, appearances, attendance and enrolment."""
