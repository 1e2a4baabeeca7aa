*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  _C1
 G  _C2
 E  _C3
COLUMNS
    MARK      'MARKER'                 'INTORG'
    a         _C1        3.333333333333e1
    a         _C2       -2.000000000000e2
    a         _C3        1.000000000000e0
    a         OBJ       -8.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    b         _C1        3.333333333333e1
    b         _C2        1.000000000000e2
    b         _C3        2.000000000000e0
    b         OBJ        1.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    c         _C1        1.666666666667e2
    c         _C2        5.000000000000e2
    c         _C3        5.000000000000e0
    c         OBJ       -5.000000000000e0
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    d         _C1        6.666666666667e1
    d         _C2       -2.000000000000e2
    d         _C3        2.000000000000e0
    d         OBJ        4.000000000000e0
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       _C1       -1.000000000000e2
    RHS       _C2       -1.000000000000e3
    RHS       _C3       -4.000000000000e0
BOUNDS
 BV BND       a       
 LO BND       b         -3.000000000000e0
 UP BND       b         -1.000000000000e0
 LO BND       c         -3.000000000000e0
 UP BND       c         -1.000000000000e0
 BV BND       d       
ENDATA
