*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 L  _C1
 G  _C2
 E  _C3
COLUMNS
    MARK      'MARKER'                 'INTORG'
    a         _C1        3.333333333333e+01
    a         _C2       -2.000000000000e+02
    a         _C3        1.000000000000e+00
    a         OBJ        8.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    b         _C1        3.333333333333e+01
    b         _C2        1.000000000000e+02
    b         _C3        2.000000000000e+00
    b         OBJ       -1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    c         _C1        1.666666666667e+02
    c         _C2        5.000000000000e+02
    c         _C3        5.000000000000e+00
    c         OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    d         _C1        6.666666666667e+01
    d         _C2       -2.000000000000e+02
    d         _C3        2.000000000000e+00
    d         OBJ       -4.000000000000e+00
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       _C1       -1.000000000000e+02
    RHS       _C2       -1.000000000000e+03
    RHS       _C3       -4.000000000000e+00
BOUNDS
 BV BND       a       
 LO BND       b         -3.000000000000e+00
 UP BND       b         -1.000000000000e+00
 LO BND       c         -3.000000000000e+00
 UP BND       c         -1.000000000000e+00
 BV BND       d       
ENDATA
