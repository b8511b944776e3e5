"""Tasks, trees and values. Nothing here does I/O."""
