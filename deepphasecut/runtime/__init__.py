"""What any part may need of the machine: errors for users, files, hardware and progress bars."""
