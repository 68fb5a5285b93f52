package com.example;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class YearsTest {
  @Test
  void everyFourthCenturyIsLeap() {
    assertTrue(Years.isLeap(2024));
    assertFalse(Years.isLeap(1900));
    assertTrue(Years.isLeap(2000));
  }
}
