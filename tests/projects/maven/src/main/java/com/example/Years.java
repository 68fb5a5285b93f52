package com.example;

/** Years of the Gregorian calendar. */
public final class Years {
  private Years() {}

  /** Whether the year has a 29th of February. */
  public static boolean isLeap(int year) {
    return year % 4 == 0 && year % 100 != 0;
  }
}
